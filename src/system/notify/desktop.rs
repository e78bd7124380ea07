//! A notification on this machine's screen. Its text travels as arguments, never as script.

use std::process::Command;
use std::time::Duration;

use super::with_link;
use crate::domain::channel::{Message, without_tags};
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};
use crate::system::host::Host;
use crate::system::process::{Input, capture};

const SCRIPT: &str =
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

pub fn show(host: &Host, message: &Message, timeout: Duration) -> Result<()> {
    let body = with_link(&text::clip(&message.message, 500), message);
    let (program, options, body) = if let Some(program) = host.find("osascript") {
        (program, ["-e", SCRIPT], body)
    } else if let Some(program) = host.find("notify-send") {
        // It expands backslash escapes in the body, which the desktop then reads as markup.
        (program, ["--app-name", "cq"], without_tags(&body).replace('\\', r"\\"))
    } else {
        return Err(Error::new(
            ErrorKind::NotInstalled,
            "there is no `osascript` or `notify-send`",
        ));
    };
    let mut command = Command::new(program);
    command.args(options).args(["--", &message.title, &body]);
    // Either fails when nobody is logged in at a screen, and then nobody is there to read it.
    let shown = capture(&mut command, Input::None, timeout).and_then(|output| output.success());
    shown.map(drop).map_err(|error| Error::new(ErrorKind::NotInstalled, error.message))
}
