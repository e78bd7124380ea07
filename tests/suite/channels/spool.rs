//! Retrying, dropping, and flushing from two places at once.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use cq::domain::Time;
use cq::domain::channel::Channel;
use cq::system::notify::{Notifier, flush, post};
use tempfile::TempDir;

use super::{Hook, message};
use crate::host::{Machine, at};

const QUIET: [&str; 0] = [];

fn after(seconds: i64) -> Time {
    at("2027-01-15T02:00") + TimeDelta::seconds(seconds)
}

fn files(spool: &Path) -> Vec<PathBuf> {
    let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    list(spool).flat_map(|folder| list(&folder)).collect()
}

#[test]
fn a_failing_channel_is_retried_in_order_while_the_other_carries_on() {
    let folder = TempDir::new().unwrap();
    let spool = &folder.path().join("spool");
    let (up, down) = (Hook::answering([200; 2]), Hook::answering([503, 429, 200, 200]));
    let channels = [down.channel.clone(), up.channel.clone()];
    assert_eq!(flush(spool, &channels, after(0)), QUIET);
    for title in ["broke", "recovered"] {
        post(spool, &channels, &message(title, up.channel.url.as_ref().unwrap()), after(0))
            .unwrap();
    }
    let warnings = flush(spool, &channels, after(0));
    assert!(matches!(&warnings[..], [one] if one.ends_with("; cq will retry for 24 hours")));
    assert_eq!(up.titles(), ["broke", "recovered"]);
    assert_eq!(down.titles(), ["broke"]);
    for file in files(spool) {
        assert!(!format!("{file:?} {}", fs::read_to_string(&file).unwrap()).contains("SECRET"));
    }
    let tries: [(i64, &[&str]); 4] =
        [(29, &[]), (30, &["broke"]), (89, &[]), (90, &["broke", "recovered"])];
    for (seconds, titles) in tries {
        assert_eq!(flush(spool, &channels, after(seconds)), QUIET);
        assert_eq!(down.titles(), titles, "after {seconds}s");
    }
    assert_eq!(files(spool).len(), 0);
}

#[test]
fn what_cannot_be_delivered_is_dropped_with_a_warning() {
    let spool = TempDir::new().unwrap();
    let (spool, hook) = (spool.path(), Hook::answering([400, 200]));
    let channels = [hook.channel.clone()];
    let post = |title| post(spool, &channels, &message(title, ""), after(0)).unwrap();
    post("refused");
    post("taken");
    let warnings = flush(spool, &channels, after(0));
    assert!(matches!(&warnings[..], [one] if one.ends_with("; dropped \"refused\"")));
    assert_eq!(hook.titles(), ["refused", "taken"]);

    post("old");
    assert_eq!(flush(spool, &[], after(86399)), QUIET);
    let dropped = "could not notify webhook (127.0.0.1) in 24 hours; dropped \"old\"";
    assert_eq!(flush(spool, &channels, after(86400)), [dropped]);

    post("torn");
    fs::write(&files(spool)[0], "{\"vers").unwrap();
    assert!(flush(spool, &channels, after(0))[0].starts_with("dropped the damaged notification"));
    assert_eq!(files(spool).len(), 0);
}

#[test]
fn no_desktop_is_no_trouble() {
    for programs in [&[][..], &["notify-send"]] {
        let machine = Machine::with(programs);
        machine.write("bin/notify-send.refuses", "Cannot autolaunch D-Bus without X11 $DISPLAY");
        let (spool, channels) = (machine.path("spool"), [Channel::default()]);
        post(&spool, &channels, &message("a", "b"), after(0)).unwrap();
        let notifier = Notifier { host: machine.host.clone(), ..Notifier::current() };
        assert_eq!(notifier.flush(&spool, &channels, after(0)), QUIET);
        assert_eq!(files(&spool).len(), 0);
    }
}

#[test]
fn channels_are_served_side_by_side() {
    let spool = TempDir::new().unwrap();
    let (listeners, channels): (Vec<_>, Vec<_>) = (0..3).map(|_| Hook::listening()).unzip();
    post(spool.path(), &channels, &message("a", "b"), after(0)).unwrap();
    std::thread::spawn(move || {
        // None is answered until all have called.
        let streams: Vec<_> =
            listeners.iter().map(|listener| listener.accept().unwrap().0).collect();
        for stream in streams {
            Hook::read(&stream);
            Hook::answer(stream, 200, "");
        }
    });
    assert_eq!(flush(spool.path(), &channels, after(0)), QUIET);
}

#[test]
fn flushing_at_once_sends_each_message_once() {
    let (spool, hook) = (TempDir::new().unwrap(), Hook::answering([200; 20]));
    let channels = [hook.channel.clone()];
    let titles: Vec<String> = (0..20).map(|n| n.to_string()).collect();
    for title in &titles {
        post(spool.path(), &channels, &message(title, ""), after(0)).unwrap();
    }
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(flush(spool.path(), &channels, after(0)), QUIET));
        }
    });
    assert_eq!(hook.titles(), titles);
}
