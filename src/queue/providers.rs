//! Whether a provider can be started at all, found without running anything.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::domain::config::Config;
use crate::domain::provider::{Provider, Readiness};
use crate::domain::text;
use crate::system::store::{Home, files};

/// With a sentence that starts with the provider's name.
pub type Diagnosis = (Readiness, String);

/// A provider's program, and the `PATH` on which it was found.
pub struct FoundProgram {
    pub program: PathBuf,
    pub search_path: OsString,
}

/// The providers that cannot be started, and why. No process is run.
pub fn unready(home: &Home, config: &Config) -> BTreeMap<String, String> {
    let problem = |(name, provider): (&String, &Provider)| {
        installed(home, config, name, provider).err().map(|(_, detail)| (name.clone(), detail))
    };
    config.providers.iter().filter_map(problem).collect()
}

/// What the user should do when this provider has no login that works.
pub fn login_remedy(name: &str, provider: &Provider) -> String {
    provider.login_remedy(name, denied_key(provider).as_deref())
}

pub fn denied_key(provider: &Provider) -> Option<String> {
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, _)| name.into_string().ok()).find(|name| provider.is_denied_key(name))
}

pub fn installed(
    home: &Home,
    config: &Config,
    name: &str,
    provider: &Provider,
) -> Result<FoundProgram, Diagnosis> {
    let argument = text::shell_word(name);
    let invalid = |why: String| (Readiness::Invalid, format!("{name} cannot be used: {why}"));
    if !provider.enabled {
        let detail = format!("{name} is switched off; `cq provider enable {argument}`");
        return Err((Readiness::Off, detail));
    }
    let account = provider.config_dir.as_deref().map(files::expand);
    if let Some(dir) = account.filter(|dir| dir.is_relative() || dir.is_file()) {
        return Err(invalid(format!(
            "{} is not the full path of a folder; `cq provider edit {argument} --config-dir DIR`",
            dir.display()
        )));
    }
    let mut missing = String::new();
    for project in [None].into_iter().chain(config.projects.keys().map(|name| Some(name.as_str())))
    {
        let search_path = home.search_path(project).map_err(|error| invalid(error.message))?;
        match program(provider, &search_path) {
            Ok(program) => return Ok(FoundProgram { program, search_path }),
            Err(why) => missing = why,
        }
    }
    let path = provider.path.as_deref().map(files::expand);
    Err(match path.filter(|path| path.is_absolute() && path.exists()) {
        Some(path) => invalid(format!("{} is not an executable file", path.display())),
        None => (
            Readiness::NotInstalled,
            format!(
                "{name} is not installed ({missing}); install it, or \
                 `cq provider edit {argument} --path PROGRAM`"
            ),
        ),
    })
}

/// The provider's program, or why it cannot be run.
pub fn program(provider: &Provider, search_path: &OsStr) -> Result<PathBuf, String> {
    let name = provider.path.as_deref().or(provider.kind.agent().program()).unwrap_or_default();
    which::which_in(files::expand(name), Some(search_path), "/")
        .map_err(|_| format!("`{name}` was not found"))
}
