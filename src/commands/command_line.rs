//! Commands for the user to paste, which mean the same in any shell and any folder.

use crate::domain::text;
use crate::error::Result;
use crate::system::process;
use crate::system::store::{Home, files};

/// `cq` and then `arguments`, naming the program and the home unless they are the usual ones.
pub fn for_pasting(home: &Home, arguments: &str) -> Result<String> {
    let own = process::own_program()?;
    let is_on_path =
        which::which("cq").is_ok_and(|found| found.canonicalize().is_ok_and(|it| it == own));
    let program = if is_on_path { "cq".into() } else { text::shell_word(&own.to_string_lossy()) };
    Ok(format!("{program} {arguments}{}", home_option(home)))
}

/// ` --home DIR`, or nothing for the default home.
pub fn home_option(home: &Home) -> String {
    let is_default = files::expand("~/.cq").canonicalize().is_ok_and(|dir| dir == home.root());
    if is_default && std::env::var_os("CQ_HOME").is_none() {
        return String::new();
    }
    format!(" --home {}", text::shell_word(&home.root().to_string_lossy()))
}
