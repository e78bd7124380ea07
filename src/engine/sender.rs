//! The thread by which an engine delivers the spool: what it posts, and what others left there.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use chrono::Utc;

use crate::error::{Error, Result};
use crate::queue::config;
use crate::queue::notify::spool;
use crate::queue::trouble::{self, Trouble};
use crate::system::notify;
use crate::system::store::{Home, files};

const LOOK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(30);

/// Dropping it makes one last delivery, and waits for that.
pub struct Sender {
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Sender {
    pub fn start(home: &Home) -> Result<Self> {
        let (home, (alive, dropped)) = (home.clone(), mpsc::channel());
        let thread = std::thread::Builder::new().spawn(move || {
            let (mut tried, mut at) = (Vec::new(), Instant::now());
            loop {
                let is_last = dropped.recv_timeout(LOOK) != Err(RecvTimeoutError::Timeout);
                let waiting = notify::waiting(&spool(&home));
                if !waiting.is_empty() && (waiting != tried || at.elapsed() > RETRY) {
                    if let Err(error) = deliver(&home) {
                        tracing::warn!("{error}");
                    }
                    (tried, at) = (waiting, Instant::now());
                }
                if is_last {
                    break;
                }
            }
        })?;
        Ok(Self { thread: Some((alive, thread)) })
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.thread.take() {
            drop(alive);
            // Whatever it did not deliver is still in the spool.
            thread.join().ok();
        }
    }
}

fn deliver(home: &Home) -> Result<()> {
    let (config, _) = config::in_force(home)?;
    let warnings = notify::flush(&spool(home), &config.channels, Utc::now());
    if !warnings.is_empty() {
        trouble::record(home, Trouble::Notification, &Error::failed(warnings.join("; ")))
    } else if notify::waiting(&spool(home)).is_empty() {
        files::remove(&Trouble::Notification.file(home))
    } else {
        Ok(())
    }
}
