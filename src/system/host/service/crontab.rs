//! A crontab entry that starts the daemon every minute; it exits at once if one is running.
//!
//! The entry runs a script, since cron takes under 1,000 bytes of command and a `PATH` can be
//! longer. Every other line of the user's table is kept byte for byte.

use super::{Host, Service, ServiceKind};
use crate::domain::text::shell_word;
use crate::error::{Context, Error, Result};
use crate::system::process::Input;

fn mark(service: &Service) -> String {
    format!(" # {} daemon", service.name())
}

pub fn entry(service: &Service) -> Result<String> {
    let script = service.file(ServiceKind::Crontab).display().to_string();
    let command = format!("/bin/sh {}{}", shell_word(&script).replace('%', r"\%"), mark(service));
    // Crons disagree on what a backslash means.
    if script.contains('\\') || command.len() > 990 {
        let why = "it has a backslash or is too long";
        return Err(Error::usage(format!("cron cannot run {script}: {why}")));
    }
    Ok(format!("* * * * * {command}\n"))
}

pub fn script(service: &Service) -> String {
    let variable = |(name, value): (_, &String)| format!("export {name}={}\n", shell_word(value));
    let environment: String = service.env.iter().map(variable).collect();
    let command = service.command().map(|word| shell_word(&word)).join(" ");
    format!("#!/bin/sh\n{environment}exec {command} >>{} 2>&1\n", shell_word(&service.log()))
}

/// A table that cannot be read is an error, or it would be replaced by an empty one.
fn read(host: &Host) -> Result<Vec<u8>> {
    let listing = host.ask("crontab", &["-l"], Input::None)?;
    // No exit code means "none yet". The second wording is BusyBox's.
    let said = |words| listing.stderr.contains(words);
    if listing.code == Some(1) && (said("no crontab for") || said("can't open") && said("No such"))
    {
        return Ok(Vec::new());
    }
    Ok(listing.success().context(|| "cannot read your crontab")?.stdout)
}

fn is_own(line: &[u8], service: &Service) -> bool {
    line.trim_ascii_end().ends_with(mark(service).as_bytes())
}

/// Puts `entry` where the old one was, or else at the end.
fn rewrite(host: &Host, service: &Service, mut entry: Option<String>) -> Result<()> {
    let old = read(host)?;
    let mut new = Vec::new();
    for line in old.split_inclusive(|byte| *byte == b'\n') {
        if is_own(line, service) {
            new.extend(entry.take().unwrap_or_default().bytes());
        } else {
            new.extend(line.strip_suffix(b"\n").unwrap_or(line).iter().chain(b"\n"));
        }
    }
    new.extend(entry.unwrap_or_default().bytes());
    if new != old {
        let written = host.ask("crontab", &["-"], Input::Bytes(&new))?.success();
        written.context(|| "cannot change your crontab")?;
    }
    Ok(())
}

pub fn is_loaded(host: &Host, service: &Service) -> bool {
    let is_active = |line: &[u8]| is_own(line, service) && !line.trim_ascii().starts_with(b"#");
    read(host).is_ok_and(|table| table.split(|byte| *byte == b'\n').any(is_active))
}

pub fn start(host: &Host, service: &Service) -> Result<Option<String>> {
    rewrite(host, service, Some(entry(service)?))?;
    let note = "cron cannot open the Keychain, where an agent may keep its login; launchd can";
    Ok(host.find("launchctl").map(|_| note.into()))
}

pub fn stop(host: &Host, service: &Service) -> Result<()> {
    rewrite(host, service, None)
}
