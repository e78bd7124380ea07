//! Reading a refused write out of a tool's own words.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use rustix::fs::{Access, access};

const REFUSALS: [&str; 7] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "accessdeniedexception",
    "eacces:",
    "eperm:",
    "erofs:",
];
/// Refusals of something other than a write.
const NOT_WRITES: [&str; 7] =
    ["spawn ", "fork/exec", "cannot exec", "not execute", "connect", "kill:", "(publickey"];
/// Writes that their tools do without.
const HARMLESS: [&str; 7] = [
    "/go/telemetry",
    "/.local/state/pnpm",
    "/.global-cache",
    "/hsperfdata_",
    "/__pycache__",
    "/.git/config",
    "/packed-refs.lock",
];

/// The absolute path that each refusal in `output` names.
pub fn paths(output: &str) -> Vec<PathBuf> {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut paths = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let said = line.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        if !says(&REFUSALS) || says(&NOT_WRITES) {
            continue;
        }
        // Rust tools give the cause two lines below what they were doing.
        let is_cause = at >= 2 && lines[at - 1].trim() == "Caused by:";
        let path = last_path(line).or_else(|| last_path(lines[at - 2 * usize::from(is_cause)]));
        let path = path.filter(|path| !HARMLESS.iter().any(|part| path.contains(part)));
        paths.extend(path.map(PathBuf::from));
    }
    paths
}

fn last_path(line: &str) -> Option<&str> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"['"`‘](/[^'"`’]+)['"`’]|[ :](/[^/:'"`][^:'"`]*?)(?::| \(| ?$)"#)
            .expect("the pattern is valid")
    });
    let found = PATH.captures_iter(line).last()?;
    let path = found.get(1).or(found.get(2))?.as_str();
    // cargo makes a folder under its name plus six random characters, then renames it.
    let random = if line.contains(") at path \"") { 6 } else { 0 };
    path.get(..path.len().checked_sub(random)?)
}

/// The narrowest `writable` entry that is sure to allow writing `path`. `None` if the system
/// refuses it even without the sandbox.
pub fn remedy(path: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.exists())?;
    access(existing, Access::WRITE_OK).ok()?;
    if existing.starts_with("/proc") || existing.starts_with("/sys") {
        return None;
    }
    let is_broad = |folder: &Path| {
        let shared = ["", ".config", ".local", ".local/share", ".local/state", "Library"];
        folder.components().count() <= 2
            || home.is_some_and(|home| shared.iter().any(|part| home.join(part) == folder))
    };
    if !existing.is_dir() {
        // A file is often replaced rather than written to, which takes its folder.
        return Some(existing.parent().filter(|it| !is_broad(it)).unwrap_or(existing).to_owned());
    }
    // A missing entry is created as a folder, so it must not be what looks like a file.
    let first_missing = path.ancestors().find(|part| part.parent() == Some(existing));
    let folder = first_missing.filter(|part| *part != path || path.extension().is_none());
    Some(folder.filter(|_| is_broad(existing)).unwrap_or(existing).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_names_its_path() {
        for output in [
            "/bin/sh: 1: cannot create /a b/c: Permission denied",
            "/x/test.sh: line 3: /a b/c: Operation not permitted",
            "mkdir: cannot create directory ‘/a b/c’: Read-only file system",
            "Error: EACCES: permission denied, rename '/tmp/x' -> '/a b/c'",
            "PermissionError: [Errno 13] Permission denied: '/a b/c'",
            "error: failed to open `/a b/c`\n\nCaused by:\n  Permission denied (os error 13)",
            "error: Permission denied (os error 13) at path \"/a b/c0gcaTD\"",
            "go: could not create module cache: mkdir /a b/c: permission denied",
            "java.io.FileNotFoundException: /a b/c (Permission denied)",
            "Caused by: java.nio.file.AccessDeniedException: /a b/c",
            "fatal: Unable to create '/a b/c': Permission denied",
        ] {
            assert_eq!(paths(output), [Path::new("/a b/c")], "{output}");
        }
    }

    #[test]
    fn other_refusals_are_passed_over() {
        for output in [
            "/x/test.sh: line 3: out.txt: Permission denied",
            "git@example.com: Permission denied (publickey).",
            "fork/exec /a/b: permission denied",
            "open /home/ann/.config/go/telemetry/local/x: permission denied",
            "cannot open /a/b: No such file or directory",
            "ran /a/b\nPermission denied",
        ] {
            assert_eq!(paths(output), [] as [&Path; 0], "{output}");
        }
    }
}
