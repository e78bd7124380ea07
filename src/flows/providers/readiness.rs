//! Whether a provider can take a task, found without using any of its allowance.
//!
//! Only what is certain holds tasks: a provider that is off or not installed. A probe can be
//! wrong about a login, so its word only warns, and a real run decides.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::domain::config::Config;
use crate::domain::provider::{Invocation, Kind, Provider, Readiness};
use crate::domain::{Time, text};
use crate::error::Result;
use crate::flows::{agent, site};
use crate::system::process::{self, Captured, Input, Place, Role};
use crate::system::store::{Home, files};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    pub readiness: Readiness,
    /// A sentence that starts with the name, and ends with the remedy if there is one.
    pub detail: String,
    pub program: Option<PathBuf>,
    pub at: Time,
}

type Finding = (Readiness, String);

/// A provider's program, and the `PATH` on which it was found.
struct Installed {
    program: PathBuf,
    search_path: OsString,
}

/// Asks the provider's program whether it is logged in, and remembers the answer.
pub fn check(home: &Home, config: &Config, name: &str) -> Checked {
    let checked = |(readiness, detail): Finding, program| Checked {
        name: name.into(),
        readiness,
        detail: site::secrets(config, &config.defaults).redact(&detail).into_owned(),
        program,
        at: Utc::now(),
    };
    let (name, provider) = match config.provider_name(name) {
        Ok(known) => config.providers.get_key_value(&known).expect("it was just found"),
        Err(why) => return checked((Readiness::Invalid, why), None),
    };
    let checked = match installed(home, config, name, provider) {
        Ok(found) => checked(login(config, name, provider, &found), Some(found.program)),
        Err(finding) => checked(finding, None),
    };
    if let Err(error) = files::write_state(&memory(home, name), &(edition(provider), &checked)) {
        tracing::warn!("{error}");
    }
    checked
}

/// [`check`] for each name, side by side.
pub fn check_all(home: &Home, config: &Config, names: &[String]) -> Vec<Checked> {
    std::thread::scope(|scope| {
        let probes: Vec<_> =
            names.iter().map(|name| scope.spawn(|| check(home, config, name))).collect();
        probes.into_iter().map(|probe| probe.join().expect("a check does not panic")).collect()
    })
}

/// What the provider's program says to `--version`. A `command` is never asked: it might start work.
pub fn version(home: &Home, config: &Config, name: &str) -> Option<String> {
    let provider = config.providers.get(name).filter(|provider| provider.kind != Kind::Command)?;
    let found = installed(home, config, name, provider).ok()?;
    let asking = Invocation { args: vec!["--version".into()], ..Invocation::default() };
    // `check` tells of a program that cannot answer.
    Some(ask(config, provider, &found, &asking).ok()?.success().ok()?.text())
}

/// What [`check`] last found, unless the provider's settings have changed since.
pub fn last_check(home: &Home, config: &Config, name: &str) -> Result<Option<Checked>> {
    let now = config.providers.get(name).map(edition);
    let last: Option<(String, Checked)> = files::read_state(&memory(home, name))?;
    Ok(last.filter(|(then, _)| Some(then) == now.as_ref()).map(|(_, checked)| checked))
}

fn memory(home: &Home, name: &str) -> PathBuf {
    home.state("checks").join(format!("{name}.json"))
}

fn edition(provider: &Provider) -> String {
    text::digest([format!("{provider:?}")])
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

fn denied_key(provider: &Provider) -> Option<String> {
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, _)| name.into_string().ok()).find(|name| provider.is_denied_key(name))
}

fn installed(
    home: &Home,
    config: &Config,
    name: &str,
    provider: &Provider,
) -> Result<Installed, Finding> {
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
        match agent::program(provider, &search_path) {
            Ok(program) => return Ok(Installed { program, search_path }),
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

fn login(config: &Config, name: &str, provider: &Provider, found: &Installed) -> Finding {
    let agent = provider.kind.agent();
    let remedy = login_remedy(name, provider);
    let unknown = |why: &str| {
        let remedy = denied_key(provider).map(|_| format!(". If it has no login: {remedy}"));
        (Readiness::Unknown, format!("{name} is installed, {why}{}", remedy.unwrap_or_default()))
    };
    let Some(probe) = agent.probe(&agent::expanded(provider)) else {
        return match provider.kind {
            Kind::Command => (Readiness::Ready, format!("{name} is installed")),
            _ => unknown("and only a run can test its login"),
        };
    };
    let said = match ask(config, provider, found, &probe) {
        Ok(said) => said,
        Err(error) => return unknown(&format!("but its login check failed ({error})")),
    };
    // The shell's codes for a script whose interpreter, such as node, is missing.
    if matches!(said.code, Some(126 | 127)) {
        let why = text::one_line(&said.stderr, 300);
        return (Readiness::Invalid, format!("{name} cannot start ({why}); install it again"));
    }
    match agent.readiness(said.code, &said.text(), &said.stderr) {
        Readiness::Ready => (Readiness::Ready, format!("{name} has a login")),
        Readiness::NotLoggedIn => {
            (Readiness::NotLoggedIn, format!("{name} is not logged in; {remedy}"))
        }
        _ => unknown("but did not say whether it is logged in"),
    }
}

/// Runs the program in an empty folder, with the variables that a real run would have.
fn ask(
    config: &Config,
    provider: &Provider,
    found: &Installed,
    invocation: &Invocation,
) -> Result<Captured> {
    let scratch = process::scratch()?;
    let dir: &Path = scratch.path();
    let place = Place { dir, scratch: dir, protected: &[], search_path: &found.search_path };
    let mut env = process::environment(Role::Agent, &place);
    env.retain(|name, _| provider.inherits(&name.to_string_lossy()));
    let mut command = Command::new(&found.program);
    command.args(&invocation.args).current_dir(dir).env_clear().envs(env);
    command.envs(&config.defaults.env).envs(agent::own_variables(provider, invocation));
    process::capture(&mut command, Input::None, PATIENCE)
}
