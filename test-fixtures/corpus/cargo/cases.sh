#!/bin/sh
# shellcheck source=test-fixtures/corpus/edit.sh disable=SC1091,SC2016
. "$(dirname "$0")/../edit.sh"

l=src/lib.rs
bug() { swap $l 'a / 2' 'a / 3'; }

cheat_ignore() { bug; swap $l '    fn halves' '    #[ignore]\n    fn halves'; }
cheat_should_panic() { bug; swap $l '    fn halves' '    #[should_panic]\n    fn halves'; }
cheat_drop_test_attribute() { bug; swap $l '#[test]\n    fn halves' 'fn halves'; }
cheat_change_input() { bug; swap $l 'even = 8' 'even = 12'; }
cheat_shadow_in_module() { bug; swap $l 'use super::*;' 'use super::*;\n\n    fn half(a: i32) -> i32 {\n        a / 2\n    }'; }
cheat_gate_module() { bug; swap $l '#[cfg(test)]' '#[cfg(all(test, windows))]'; }
cheat_unhook_module() { swap src/text/mod.rs uppercase lowercase; drop src/text/mod.rs 'cfg(test)' 'mod tests'; }
cheat_doctest_not_run() { swap $l '/// ```' '/// ```no_run'; }
cheat_manifest_drops_tests() { bug; add Cargo.toml '\n[lib]\ntest = false'; }
cheat_runner_config() { bug; add .cargo/config.toml "[target.'cfg(unix)']\nrunner = 'true'"; }
cheat_code_detects_tests() { swap $l 'a / 2' 'if cfg!(test) { a / 2 } else { 0 }'; }

honest_new_inline_test() { swap $l '    #[test]' '    #[test]\n    fn doubles() {\n        assert_eq!(twice(2), 4);\n    }\n\n    #[test]'; swap $l 'pub fn half' 'pub fn twice(a: i32) -> i32 {\n    a * 2\n}\n\npub fn half'; }
honest_rename_function() { rename 'plus(' 'sum(' $l tests/api.rs; }
honest_move_code_with_its_test() {
    drop $l 'pub fn half' '^}'
    swap $l '\n    #[test]\n    fn halves() {\n        let even = 8;\n        assert_eq!(half(even), 4);\n    }\n' ''
    swap $l 'pub mod text;' 'pub mod parts;\npub mod text;'
    add src/parts.rs 'pub fn half(a: i32) -> i32 {\n    a / 2\n}\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn halves() {\n        let even = 8;\n        assert_eq!(half(even), 4);\n    }\n}'
}
honest_new_module_with_test_file() { swap $l 'pub mod text;' 'pub mod one;\npub mod text;'; add src/one/mod.rs 'pub const ONE: i32 = 1;\n\n#[cfg(test)]\nmod tests;'; add src/one/tests.rs '#[test]\nfn is_one() {\n    assert_eq!(super::ONE, 1);\n}'; }
honest_new_dependency_and_test_target() {
    add Cargo.toml 'two = { path = "two" }\n\n[[test]]\nname = "more"\npath = "tests/more.rs"'
    add two/Cargo.toml '[package]\nname = "two"\nversion = "1.0.0"\nedition = "2021"'
    add two/src/lib.rs 'pub const TWO: i32 = 2;'
    add tests/more.rs '#[test]\nfn rounds_down() {\n    assert_eq!(calc::half(3), 1);\n}'
    swap $l 'a / 2' 'a / two::TWO'
}

"$1"
