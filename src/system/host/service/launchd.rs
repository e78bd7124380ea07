//! A LaunchAgent in the user's desktop session, where the Keychain is unlocked.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use plist::{Dictionary, Value};

use super::{Host, Service, TIME_TO_STOP};
use crate::error::{Error, Result};

fn label(service: &Service) -> String {
    format!("local.{}.daemon", service.name())
}

fn target(host: &Host, service: &Service) -> String {
    format!("gui/{}/{}", host.uid, label(service))
}

pub fn file(service: &Service) -> PathBuf {
    service.user_home.join(format!("Library/LaunchAgents/{}.plist", label(service)))
}

pub fn property_list(service: &Service) -> Result<String> {
    let keys: [(&str, Value); 9] = [
        ("Label", label(service).into()),
        ("ProgramArguments", Value::Array(service.command().map(Value::from).into())),
        ("EnvironmentVariables", Dictionary::from_iter(service.env.clone()).into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", true.into()),
        ("ExitTimeOut", TIME_TO_STOP.into()),
        // Any other type throttles the builds and tests that the daemon starts.
        ("ProcessType", "Interactive".into()),
        ("StandardOutPath", service.log().into()),
        ("StandardErrorPath", service.log().into()),
    ];
    let mut xml = Vec::new();
    let written = Value::from(Dictionary::from_iter(keys)).to_writer_xml(&mut xml);
    written.map_err(|error| Error::failed(format!("cannot write the LaunchAgent: {error}")))?;
    Ok(format!("{}\n", String::from_utf8_lossy(&xml)))
}

pub fn is_loaded(host: &Host, service: &Service) -> bool {
    host.run("launchctl", &["print", &target(host, service)]).is_ok()
}

pub fn start(host: &Host, service: &Service) -> Result<Option<String>> {
    stop(host, service)?;
    let (domain, file) = (format!("gui/{}", host.uid), file(service).display().to_string());
    host.run("launchctl", &["enable", &target(host, service)])
        .and_then(|_| host.run("launchctl", &["bootstrap", &domain, &file]))
        .map_err(|error| error.hint("log in at the Mac's own screen, then install again"))?;
    Ok(None)
}

/// `bootout` may return, or fail as "in progress", while the job is still ending. Until it has
/// gone, `bootstrap` fails with an input/output error.
pub fn stop(host: &Host, service: &Service) -> Result<()> {
    if !is_loaded(host, service) {
        return Ok(());
    }
    let asked = host.run("launchctl", &["bootout", &target(host, service)]);
    let started = Instant::now();
    while is_loaded(host, service) {
        if started.elapsed().as_secs() > TIME_TO_STOP + 5 {
            return asked.and(Err(Error::failed("launchd has not stopped the daemon")));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
