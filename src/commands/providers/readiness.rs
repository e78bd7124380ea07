//! Whether a provider can take a task, found without using any of its allowance.
//!
//! Only what is certain holds tasks: a provider that is off or not installed. A probe can be
//! wrong about a login, so its word only warns, and a real run decides.

use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::domain::config::Config;
use crate::domain::provider::{Invocation, Kind, Provider, Readiness};
use crate::domain::settings::Table;
use crate::domain::{Time, text};
use crate::error::Result;
use crate::queue::providers::{Diagnosis, FoundProgram, denied_key, installed, login_remedy};
use crate::queue::secrets;
use crate::system::process::{self, Captured, Input, Place, Role};
use crate::system::store::{Home, cache};
use crate::workspace::login::{self, PATIENCE};
use crate::workspace::{agent, containment};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub name: String,
    pub readiness: Readiness,
    /// A sentence that starts with the name, and ends with the remedy if there is one.
    pub detail: String,
    pub program: Option<PathBuf>,
    pub at: Time,
}

/// Asks the provider's program whether it is logged in, and remembers the answer.
pub fn check(home: &Home, config: &Config, name: &str) -> Checked {
    let checked = |(readiness, detail): Diagnosis, program| Checked {
        name: name.into(),
        readiness,
        detail: secrets::known(config, &config.defaults).redact(&detail).into_owned(),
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
    if let Err(error) = cache::write(&memory(home, name), &(settings_digest(provider), &checked)) {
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
    let now = config.providers.get(name).map(settings_digest);
    let last: Option<(String, Checked)> = cache::read(&memory(home, name))?;
    Ok(last.filter(|(then, _)| Some(then) == now.as_ref()).map(|(_, checked)| checked))
}

fn memory(home: &Home, name: &str) -> PathBuf {
    home.state("checks").join(format!("{name}.json"))
}

fn settings_digest(provider: &Provider) -> String {
    text::digest([serde_json::Value::from(provider.show()).to_string()])
}

fn login(config: &Config, name: &str, provider: &Provider, found: &FoundProgram) -> Diagnosis {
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
    found: &FoundProgram,
    invocation: &Invocation,
) -> Result<Captured> {
    let scratch = process::scratch()?;
    let dir: &Path = scratch.path();
    let place = Place {
        dir,
        scratch: dir,
        home: None,
        protected: &[],
        search_path: &found.search_path,
        known_paths: &Default::default(),
    };
    let mut env = process::environment(Role::Agent, &place);
    env.retain(|name, _| provider.inherits(&name.to_string_lossy()));
    let mut command = Command::new(&found.program);
    command.args(&invocation.args).current_dir(dir).env_clear().envs(env);
    let given = config.defaults.env.iter();
    command.envs(
        given.filter_map(|(name, value)| Some((name, containment::expand_own(name, value)?))),
    );
    command.envs(login::own_variables(provider, invocation));
    process::capture(&mut command, Input::None, PATIENCE)
}
