//! A Python project installed in editable mode is imported from the user's checkout wherever the
//! tests run, so a broken task would pass. `PYTHONPATH` outranks such an install.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::site::{Access, Launch, Site};
use crate::domain::event::Step;
use crate::domain::provider::Stream;
use crate::error::Result;
use crate::system::process::{Flow, Role};

/// Asks each interpreter named in its arguments where it imports from: `sys.path`, and the
/// mappings of setuptools' import hooks.
const PROBE: &str = r#"for python; do "$python" -c '
import os, sys
hooks = [m for n, m in list(sys.modules.items()) if n.startswith("__editable__")]
mapped = [os.path.dirname(p) for m in hooks for p in getattr(m, "MAPPING", {}).values()]
print("\n".join(sys.path + mapped))' 2>/dev/null; done; true"#;

/// The import roots that lie in the user's checkout, relative to it.
pub fn editable_roots(site: &Site) -> Result<Vec<PathBuf>> {
    let is_python = ["pyproject.toml", "setup.py", "setup.cfg"]
        .iter()
        .any(|name| site.dir().join(name).exists());
    if !is_python {
        return Ok(Vec::new());
    }
    let around = &site.around;
    let verify = around
        .settings
        .verify
        .as_ref()
        .and_then(|verify| shlex::split(verify.script()))
        .unwrap_or_default();
    let env = site.environment(Role::Command, |_| true);
    // A runner such as `pytest` belongs to the interpreter beside it.
    let programs =
        verify.iter().map(String::as_str).chain(["python3", "python", ".venv/bin/python"]);
    let search_path = env.get(&OsString::from("PATH"));
    let found = programs.filter_map(|name| which::which_in(name, search_path, site.dir()).ok());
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
        program: Path::new("/bin/sh"),
        args: &["-c", PROBE, "probe"]
            .map(String::from)
            .into_iter()
            .chain(interpreters)
            .collect::<Vec<_>>(),
        env,
        stdin: "",
        timeout: around.settings.setup_timeout,
        idle_timeout: None,
        log: &site.scratch().join("probe.log"),
        grants: Vec::new(),
        access: Access::ReadOnly,
    };
    let mut roots = Vec::new();
    site.run(Step::Setup, &launch, &mut |stream, line| {
        let path = Path::new(line);
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| path.is_absolute() && !real.starts_with(around.home.root()));
        let root = real.and_then(|real| {
            around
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
