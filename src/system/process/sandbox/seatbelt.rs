//! The sandbox on macOS. Paths travel as parameters, so none can change the profile.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// The outer error is the sandbox's, and the inner one the command's.
#[cfg(target_os = "macos")]
pub fn spawn(
    command: &mut Command,
    writable: &[PathBuf],
) -> Result<std::io::Result<std::process::Child>, String> {
    // Once it is wrapped, a missing program would look like one that failed.
    let search_path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|it| it.1);
    let dir = command.get_current_dir().unwrap_or("/".as_ref());
    if which::which_in(command.get_program(), search_path, dir).is_err() {
        return Ok(Err(std::io::ErrorKind::NotFound.into()));
    }
    let spawned = wrap(command, writable).stdin(std::process::Stdio::piped()).spawn();
    spawned.map(Ok).map_err(|error| format!("cannot start /usr/bin/sandbox-exec: {error}"))
}

fn wrap(command: &Command, writable: &[PathBuf]) -> Command {
    let mut wrapped = Command::new("/usr/bin/sandbox-exec");
    wrapped.arg("-p").arg(profile(writable.len()));
    for (number, path) in writable.iter().enumerate() {
        let mut parameter = OsString::from(format!("-DW{number}="));
        parameter.push(path);
        wrapped.arg(parameter);
    }
    wrapped.arg("--").arg(command.get_program()).args(command.get_args());
    wrapped.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.current_dir(command.get_current_dir().unwrap_or("/".as_ref()));
    wrapped
}

/// The last rule that matches wins. An agent keeps a lock and a state file beside its folder, and
/// replaces the file by renaming: `~/.claude.lock`, `~/.claude.json`, `~/.claude.json.tmp.1`.
fn profile(paths: usize) -> String {
    let rules = (0..paths).map(|number| {
        let path = format!("(param \"W{number}\")");
        format!(
            "(allow file-write* (subpath {path}) (literal (string-append {path} \".lock\")) \
             (prefix (string-append {path} \".json\")))\n"
        )
    });
    let start = "(version 1)\n(allow default)\n(deny file-write*)\n\
                 (allow file-write* (regex #\"^/dev/(ttys[0-9]+|fd/[0-9]+|stdout|stderr)$\"))\n";
    [start.to_owned()].into_iter().chain(rules).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_parameters_and_the_command_is_unchanged() {
        let mut command = Command::new("make");
        command.arg("-j").env_clear().env("CI", "true").current_dir("/slot");
        let wrapped = wrap(&command, &["/a \") (allow default".into()]);
        let profile = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (regex #"^/dev/(ttys[0-9]+|fd/[0-9]+|stdout|stderr)$"))
(allow file-write* (subpath (param "W0")) (literal (string-append (param "W0") ".lock")) (prefix (string-append (param "W0") ".json")))
"#;
        let args: Vec<_> = wrapped.get_args().collect();
        assert_eq!(args, ["-p", profile, "-DW0=/a \") (allow default", "--", "make", "-j"]);
        assert_eq!(wrapped.get_program(), "/usr/bin/sandbox-exec");
        assert!(wrapped.get_envs().eq(command.get_envs()));
        assert_eq!(wrapped.get_current_dir(), command.get_current_dir());
    }
}
