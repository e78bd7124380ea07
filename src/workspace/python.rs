//! A Python project installed in editable mode is imported from the user's checkout wherever the
//! tests run, so a broken task would pass. `PYTHONPATH` outranks such an install.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::containment::Runner;
use super::run_dir::{Access, Launch, RunDir};
use crate::domain::event::Step;
use crate::domain::provider::Stream;
use crate::error::Result;
use crate::system::process::{Flow, SHELL};

/// Asks each interpreter named in its arguments where it imports from: `sys.path`, and the
/// mappings of setuptools' import hooks.
const PROBE: &str = r#"for python; do "$python" -c '
import os, sys
hooks = [m for n, m in list(sys.modules.items()) if n.startswith("__editable__")]
mapped = [os.path.dirname(p) for m in hooks for p in getattr(m, "MAPPING", {}).values()]
print("\n".join(sys.path + mapped))' 2>/dev/null; done; true"#;

/// The import roots that lie in the user's checkout, relative to it.
pub fn editable_roots(dir: &RunDir) -> Result<Vec<PathBuf>> {
    let is_python = ["pyproject.toml", "setup.py", "setup.cfg"]
        .iter()
        .any(|name| dir.path().join(name).exists());
    if !is_python {
        return Ok(Vec::new());
    }
    let shared = &dir.env;
    let verify = shared
        .settings
        .verify
        .as_ref()
        .and_then(|verify| shlex::split(verify.text()))
        .unwrap_or_default();
    let env = dir.environment(Runner::Verify)?;
    // A runner such as `pytest` belongs to the interpreter beside it.
    let programs =
        verify.iter().map(String::as_str).chain(["python3", "python", ".venv/bin/python"]);
    let search_path = env.get(&OsString::from("PATH"));
    let found = programs.filter_map(|name| which::which_in(name, search_path, dir.path()).ok());
    let beside = found.flat_map(|program| {
        [program.with_file_name("python3"), program.with_file_name("python")]
            .into_iter()
            .find(|python| python.exists())
    });
    let mut interpreters: Vec<String> =
        beside.map(|python| python.to_string_lossy().into_owned()).collect();
    interpreters.sort();
    interpreters.dedup();

    let launch = Launch {
        runner: Runner::Verify,
        program: Path::new(SHELL),
        args: &["-c", PROBE, "probe"]
            .map(String::from)
            .into_iter()
            .chain(interpreters)
            .collect::<Vec<_>>(),
        env,
        stdin: "",
        timeout: shared.settings.setup_timeout,
        idle_timeout: None,
        log: &dir.scratch().join("probe.log"),
        outbox: None,
        access: Access::ReadOnly,
    };
    let mut roots = Vec::new();
    dir.run(Step::Setup, launch, &mut |stream, line| {
        let path = Path::new(line);
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| path.is_absolute() && !real.starts_with(shared.home.root()));
        let root = real.and_then(|real| {
            shared
                .protected
                .iter()
                .find_map(|checkout| Some(real.strip_prefix(checkout).ok()?.to_owned()))
        });
        roots.extend(root.filter(|root| {
            stream == Stream::Stdout && !roots.contains(root) && !root.ends_with("site-packages")
        }));
        Flow::Continue
    })?;
    Ok(roots)
}
