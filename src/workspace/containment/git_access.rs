//! What git can do in a run: read the repository, perhaps fetch with the user's logins, never push.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use super::allowances::Allowances;
use super::private_home::Furnishing;
use crate::domain::reach::git_settings::{self, GitSetting};
use crate::domain::reach::{Address, addresses_in};
use crate::domain::secrets::Secrets;
use crate::domain::text;
use crate::error::{Error, Result};
use crate::system::git::{self, GitSettings};
use crate::system::process::{self, Env, GIT_CREDENTIAL, GIT_SSH, Streams};
use crate::system::store::files;

const MOST_QUESTION_BYTES: u64 = 64 << 10;

pub fn forbid_pushing(env: &mut Env, settings: &GitSettings) {
    let rules = git_settings::against_pushing(&settings.all);
    if !rules.is_empty() {
        env.insert("GIT_CONFIG_PARAMETERS".into(), git_settings::parameters(&rules).into());
    }
}

/// Has git, and the tools that can use it, ask cq for the user's logins.
pub fn offer_logins(env: &mut Env) -> Result<()> {
    let variables = [
        ("GIT_SSH_COMMAND", helper(GIT_SSH)?),
        ("GIT_SSH_VARIANT", "ssh".into()),
        ("CARGO_NET_GIT_FETCH_WITH_CLI", "true".into()),
    ];
    env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    Ok(())
}

pub fn allow(allowed: &mut Allowances, settings: &GitSettings, has_logins: bool) -> Result<()> {
    let is_given = |it: &&GitSetting| {
        git_settings::is_kept(&it.0) && (has_logins || !git_settings::is_login(it))
    };
    let mut given = Vec::new();
    for (key, value) in settings.users.iter().filter(is_given) {
        let path = files::expand(value);
        let names_a_file =
            path.is_absolute() && !key.starts_with("safe.") && !key.starts_with("url.");
        given.push((
            key.clone(),
            if names_a_file { path.to_string_lossy().into() } else { value.clone() },
        ));
        allowed.read_in_place(names_a_file.then_some(path));
        allowed
            .addresses
            .extend(addresses_in(value).into_iter().filter(|_| key.ends_with(".proxy")));
    }
    // An empty one cancels the system's, such as the Keychain's.
    given.push(("credential.helper".into(), String::new()));
    if has_logins {
        given.push(("credential.helper".into(), format!("!{}", helper(GIT_CREDENTIAL)?)));
        // Some helpers keep a login for each repository, and the rest ignore the path.
        let is_by_path = settings.users.iter().filter(|(key, _)| key.ends_with(".usehttppath"));
        given.extend(is_by_path.cloned());
    }
    // Test runners often clear the variables that say the same.
    given.extend(git_settings::against_pushing(&settings.all));
    allowed.give_file(".cq-gitconfig", git_settings::file(&given));
    // What setup adds with `git config --global` comes after this, and stays.
    let include = "[include]\n\tpath = .cq-gitconfig\n".into();
    allowed.furniture.insert(".gitconfig".into(), Furnishing::FileStart(include));
    Ok(())
}

fn helper(part: &str) -> Result<String> {
    Ok(format!("{} {part}", text::shell_word(&process::own_program()?.to_string_lossy())))
}

/// Answers git's question for a login with the user's own helpers.
pub fn give_login(dir: &Path, secrets: &Secrets, streams: &mut Streams) -> Result<u8> {
    let mut question = Vec::new();
    (&streams.stdin).take(MOST_QUESTION_BYTES).read_to_end(&mut question)?;
    let answer = git::login(dir, &question)?;
    let fields = answer.lines().filter_map(|line| line.split_once('='));
    // A token that lasts would be of no use to git here.
    for (key, value) in fields.filter(|(key, _)| ["username", "password"].contains(key)) {
        if key == "password" {
            secrets.learn(&[value.into()]);
        }
        writeln!(streams.stdout, "{key}={value}")?;
    }
    Ok(0)
}

/// Runs the user's ssh, with their keys, for a fetch and for nothing else.
pub fn fetch_over_ssh(
    settings: &GitSettings,
    network: Option<&[Address]>,
    (args, protocol): (&[String], Option<String>),
    streams: &Streams,
) -> Result<u8> {
    let host = git_settings::host_of_fetch(args).ok_or_else(|| {
        Error::failed(format!("{}: a run may only fetch from a remote", git_settings::NO_PUSH))
    })?;
    let is_listed =
        |entry: &Address| Address::new(entry.host(), None).covers(&Address::new(host, None));
    if network.is_some_and(|network| !network.iter().any(is_listed)) {
        return Err(Error::failed(format!("{host} is not in cq's `network`")));
    }
    let configured =
        || Some(settings.all.iter().rfind(|(key, _)| key == "core.sshcommand")?.1.clone());
    let line = std::env::var("GIT_SSH_COMMAND").ok().or_else(configured);
    let program = || vec![std::env::var_os("GIT_SSH").unwrap_or_else(|| "ssh".into())];
    let words = line.and_then(|line| shlex::split(&line)).filter(|words| !words.is_empty());
    let words: Vec<OsString> = words
        .map_or_else(program, |words| words.iter().map(|it| files::expand(it).into()).collect());
    let mut ssh = Command::new(&words[0]);
    ssh.args(&words[1..]).args(args).envs(git::WITHOUT_PROMPTS);
    streams.run(ssh.envs(protocol.map(|protocol| ("GIT_PROTOCOL", protocol))))
}
