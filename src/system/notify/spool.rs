//! Messages waiting to be delivered: a folder for each channel, and a file for each message.
//!
//! A file is removed only after delivery, so a crash may repeat a message but never loses one.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::Notifier;
use crate::domain::Time;
use crate::domain::channel::{Channel, Message};
use crate::domain::secrets::Secrets;
use crate::error::{Context, ErrorKind, Result};
use crate::system::store::{Lock, files};

const LIFETIME: TimeDelta = TimeDelta::hours(24);
const FIRST_PAUSE: TimeDelta = TimeDelta::seconds(30);
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(30);

#[derive(Serialize, Deserialize)]
struct Letter {
    version: u32,
    /// The channel's label, for when it has left the config.
    channel: String,
    message: Message,
    posted: Time,
    failures: u32,
    tried: Time,
}

impl Letter {
    /// It is also due when the clock has been set back.
    fn is_due(&self, now: Time) -> bool {
        let Some(doublings) = self.failures.checked_sub(1) else { return true };
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << doublings.min(10)));
        (now - self.tried).abs() >= pause
    }
}

/// Stores `message` for each channel, to be sent by the next flush.
pub fn post(spool: &Path, channels: &[Channel], message: &Message, now: Time) -> Result<()> {
    let secrets = Secrets::new([], channels.iter().flat_map(Channel::secrets));
    let message = message.redacted(&secrets);
    let mut seen = BTreeSet::new();
    for channel in channels.iter().filter(|channel| seen.insert(channel.id())) {
        let folder = spool.join(channel.id());
        let (channel, message) = (channel.label(), message.plain());
        let letter = Letter { version: 1, channel, message, posted: now, failures: 0, tried: now };
        // The count keeps the order of messages posted at one instant.
        let (stamp, count) = (now.timestamp_micros(), letters(&folder)?.len());
        let name = format!("{stamp:017}-{count:05}-{}.json", uuid::Uuid::new_v4().simple());
        files::replace(&folder.join(name), &serde_json::to_vec(&letter)?)?;
    }
    Ok(())
}

/// The messages that are not yet delivered. A folder that cannot be read is given itself, so that
/// a flush is tried and reports it.
pub fn waiting(spool: &Path) -> Vec<PathBuf> {
    let Ok(folders) = entries(spool) else { return vec![spool.into()] };
    let folders = folders.into_iter().filter(|folder| folder.is_dir());
    folders.flat_map(|folder| letters(&folder).unwrap_or_else(|_| vec![folder])).collect()
}

impl Notifier {
    /// Sends what is due, each channel in order and on its own thread, and waits for them all.
    /// Warns when a message first fails and when one is dropped.
    pub fn flush(&self, spool: &Path, channels: &[Channel], now: Time) -> Vec<String> {
        let mut folders = match entries(spool) {
            Ok(folders) => folders,
            Err(error) => return vec![error.message],
        };
        folders.retain(|folder| folder.is_dir() && letters(folder) != Ok(Vec::new()));
        let flush_one = |folder: &PathBuf| {
            let channel = channels.iter().find(|channel| folder.ends_with(channel.id()));
            let mut warnings = Vec::new();
            let failure = self.flush_channel(folder, channel, now, &mut warnings).err();
            warnings.extend(failure.map(|error| error.message));
            warnings
        };
        std::thread::scope(|scope| {
            let threads = folders.iter().map(|folder| scope.spawn(|| flush_one(folder)));
            let ended = threads.collect::<Vec<_>>().into_iter().map(|thread| thread.join());
            ended.flat_map(|ended| ended.unwrap_or(vec!["a notification crashed".into()])).collect()
        })
    }

    fn flush_channel(
        &self,
        folder: &Path,
        channel: Option<&Channel>,
        now: Time,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let _only_sender = Lock::wait(folder)?;
        let waiting = live_letters(folder, now, warnings)?;
        // A channel may be missing only while the user edits the config, so its messages stay.
        let is_due = waiting.iter().any(|(_, letter)| letter.is_due(now));
        let Some(channel) = channel.filter(|_| is_due) else { return Ok(()) };
        let mut outage = None;
        let mut is_news = false;
        for (path, mut letter) in waiting {
            if outage.is_none()
                && let Err(error) = self.send(channel, &letter.message)
            {
                match error.kind {
                    ErrorKind::NotInstalled => tracing::debug!("{error}"),
                    ErrorKind::Usage => warnings.push(format!("{error}; {}", dropped(&letter))),
                    _ => outage = Some(error),
                }
            }
            if outage.is_none() {
                files::remove(&path)?;
                continue;
            }
            is_news |= letter.failures == 0;
            (letter.failures, letter.tried) = (letter.failures.saturating_add(1), now);
            files::replace(&path, &serde_json::to_vec(&letter)?)?;
        }
        let outage = outage.filter(|_| is_news);
        warnings.extend(outage.map(|error| format!("{error}; cq will retry for 24 hours")));
        Ok(())
    }
}

/// Reads a channel's messages, removing those that are too old or damaged.
fn live_letters(
    folder: &Path,
    now: Time,
    warnings: &mut Vec<String>,
) -> Result<Vec<(PathBuf, Letter)>> {
    let mut live = Vec::new();
    for path in letters(folder)? {
        let bytes = fs::read(&path).context(|| format!("cannot read {}", path.display()))?;
        let warning = match serde_json::from_slice::<Letter>(&bytes) {
            Ok(letter) if now - letter.posted < LIFETIME => {
                live.push((path, letter));
                continue;
            }
            Ok(old) => format!("could not notify {} in 24 hours; {}", old.channel, dropped(&old)),
            Err(_) => format!("dropped the damaged notification {}", path.display()),
        };
        files::remove(&path)?;
        warnings.push(warning);
    }
    Ok(live)
}

fn dropped(letter: &Letter) -> String {
    format!("dropped \"{}\"", letter.message.title)
}

/// Oldest first, and without files that are still being written.
fn letters(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    Ok(paths)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>());
    let sorted: BTreeSet<PathBuf> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeSet::new(),
        listed => listed.context(|| format!("cannot read {}", folder.display()))?,
    };
    Ok(sorted.into_iter().collect())
}
