//! Telling the user. An engine only posts to the spool, so that no channel can hold up its work.

use std::path::PathBuf;

use chrono::Utc;
use serde::Serialize;

use super::secrets;
use crate::domain::channel::{Channel, Message};
use crate::domain::config::Config;
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::notify;
use crate::system::store::{Home, cache, files};

/// What became of a message on one channel.
#[derive(Debug, Serialize)]
pub struct Delivery {
    pub channel: String,
    /// `None` if it was delivered.
    pub problem: Option<String>,
    /// It waits in the spool, which every engine flushes.
    pub is_kept: bool,
}

pub fn spool(home: &Home) -> PathBuf {
    home.state("notifications")
}

/// Leaves `message` for the running engine to deliver, and returns at once.
pub fn post(home: &Home, config: &Config, message: &Message) -> Result<()> {
    if config.channels.is_empty() {
        return Ok(());
    }
    notify::post(&spool(home), &config.channels, &redacted(config, message), Utc::now())
}

fn told(home: &Home, topic: &str) -> PathBuf {
    home.state("told").join(text::digest([topic]))
}

/// [`post`], unless `news` is the last thing that any engine has told on this topic.
pub fn once(
    home: &Home,
    config: &Config,
    topic: &str,
    news: &str,
    message: &Message,
) -> Result<()> {
    if cache::read::<String>(&told(home, topic))?.is_some_and(|last| last == news) {
        return Ok(());
    }
    post(home, config, message)?;
    cache::write(&told(home, topic), &news)
}

/// Lets [`once`] tell of this topic again, and says whether it had.
pub fn forget(home: &Home, topic: &str) -> Result<bool> {
    let file = told(home, topic);
    if file.exists() { files::remove(&file).map(|()| true) } else { Ok(false) }
}

/// Delivers `message` to every channel now, and keeps it for those that may take it later.
pub fn send(home: &Home, config: &Config, message: &Message) -> Result<Vec<Delivery>> {
    let message = &redacted(config, message);
    let deliver = |channel: &Channel| {
        let error = notify::send(channel, message).err();
        let is_final =
            |error: &Error| matches!(error.kind, ErrorKind::Usage | ErrorKind::NotInstalled);
        let is_kept = error.as_ref().is_some_and(|error| !is_final(error));
        if is_kept {
            notify::post(&spool(home), std::slice::from_ref(channel), message, Utc::now())?;
        }
        Ok(Delivery {
            channel: channel.label(),
            problem: error.map(|error| error.message),
            is_kept,
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            config.channels.iter().map(|channel| scope.spawn(|| deliver(channel))).collect();
        let crashed = |_| Err(Error::failed("a notification crashed"));
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(crashed)).collect()
    })
}

/// Sends a sample to one channel, with no retry.
pub fn test(channel: &Channel) -> Result<()> {
    let message = "Notifications from cq will arrive here.".into();
    notify::send(channel, &Message { title: "A test from cq".into(), message, url: None })
}

fn redacted(config: &Config, message: &Message) -> Message {
    message.redacted(&secrets::known(config, &config.defaults))
}
