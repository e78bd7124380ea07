//! cq starts afresh for every command and every supervised process. Linked at a fixed address, it
//! need not relocate its time zone and Unicode tables each time.

fn main() {
    let target = std::env::var("TARGET").unwrap_or_default();
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|on| on.contains("crt-static"));
    if target.ends_with("-linux-gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
