//! A systemd user unit. It has no timer: systemd's skips a time that daylight saving removes.

use std::path::PathBuf;

use super::{Host, Service, TIME_TO_STOP};
use crate::error::{Error, Result};
use crate::system::store::files;

fn name(service: &Service) -> String {
    format!("{}.service", service.name())
}

/// The manager starts before the user's shell, so it does not see that shell's XDG_CONFIG_HOME.
pub fn file(service: &Service) -> PathBuf {
    service.user_home.join(".config/systemd/user").join(name(service))
}

pub fn unit(service: &Service) -> Result<String> {
    let [program, args @ ..] = service.command();
    if program.contains(['"', '\'', '\\']) {
        return Err(Error::usage(format!("systemd cannot run {program}"))
            .hint("move cq to a path without quotes or backslashes"));
    }
    // The colon keeps systemd from expanding `$` in the arguments.
    let command =
        format!("{} {}", quoted(&format!(":{program}")), args.map(|arg| quoted(&arg)).join(" "));
    let variable = |(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
    let environment: String = service.env.iter().map(variable).collect();
    Ok(format!(
        "[Unit]
Description=cq, the task queue for coding agents
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}Restart=always
RestartSec=10
# Only the daemon is told to stop, so that it can save the work of its agents.
KillMode=mixed
TimeoutStopSec={TIME_TO_STOP}
# A test that runs out of memory must not end the night.
OOMPolicy=continue

[Install]
WantedBy=default.target
"
    ))
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

fn systemctl(host: &Host, args: &[&str]) -> Result<String> {
    host.run("systemctl", &[&["--user"], args].concat())
}

pub fn is_reachable(host: &Host) -> bool {
    host.has_systemd() && systemctl(host, &["show-environment"]).is_ok()
}

pub fn is_loaded(host: &Host, service: &Service) -> bool {
    systemctl(host, &["is-enabled", &name(service)]).is_ok()
}

pub fn start(host: &Host, service: &Service) -> Result<Option<String>> {
    systemctl(host, &["daemon-reload"])?;
    systemctl(host, &["enable", &name(service)])?;
    systemctl(host, &["restart", &name(service)])?;
    let lingering = host.root.join("var/lib/systemd/linger");
    let lingers = host.user.as_ref().is_some_and(|user| lingering.join(user).exists());
    let note = "the daemon stops when you log out; to keep it, run `loginctl enable-linger`";
    Ok((!lingers).then(|| note.into()))
}

pub fn stop(host: &Host, service: &Service) -> Result<()> {
    systemctl(host, &["disable", "--now", &name(service)])?;
    files::remove(&file(service))?;
    systemctl(host, &["daemon-reload"]).map(drop)
}
