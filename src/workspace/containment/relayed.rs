//! What cq does for a job, outside its sandbox.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::git_access;
use crate::domain::reach::Address;
use crate::domain::secrets::Secrets;
use crate::error::{Error, Result};
use crate::system::git::GitSettings;
use crate::system::process::{self, Env, Relay, Relayed, Streams};

pub struct Favours {
    /// The variables that lead cq to the job's outbox, if it has one.
    pub outbox: Option<Env>,
    /// `None` unless the job may fetch with the user's logins.
    pub git: Option<(PathBuf, Arc<GitSettings>)>,
    pub network: Option<Vec<Address>>,
    pub secrets: Secrets,
}

impl Favours {
    /// `None` if there is nothing to offer.
    pub fn offer(self, socket: &Path) -> Result<Option<Relay>> {
        let is_any = self.outbox.is_some() || self.git.is_some();
        let answer = move |request, mut streams: Streams| {
            self.grant(request, &mut streams).unwrap_or_else(|error| {
                // If the job has gone, there is nobody to tell.
                writeln!(streams.stderr, "cq: {}", error.message).ok();
                1
            })
        };
        Ok(is_any.then(|| Relay::listen(socket, answer)).transpose()?)
    }

    fn grant(&self, request: Relayed, streams: &mut Streams) -> Result<u8> {
        match (request, &self.outbox, &self.git) {
            (Relayed::Cq(args), Some(outbox), _) => {
                let mut cq = Command::new(process::own_program()?);
                streams.run(cq.args(args).envs(outbox).env(Relay::ANSWERING, "1").current_dir("/"))
            }
            (Relayed::GitCredential, _, Some((dir, _))) => {
                git_access::give_login(dir, &self.secrets, streams)
            }
            (Relayed::GitSsh { args, protocol }, _, Some((_, settings))) => {
                git_access::fetch_over_ssh(
                    settings,
                    self.network.as_deref(),
                    (&args, protocol),
                    streams,
                )
            }
            _ => Err(Error::failed("this step may not do that")),
        }
    }
}
