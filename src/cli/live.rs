//! A night's progress: lines in a log, and on a terminal also a live row for each running task.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;

use super::output;
use crate::domain::view::status::Live;
use crate::domain::{Time, text};
use crate::queue::client::Progress;
use crate::system::host;

pub struct Display {
    terminal: Option<Arc<Mutex<Screen>>>,
}

impl Display {
    pub fn new() -> Self {
        let terminal = std::io::stderr().is_terminal().then(|| {
            let screen = Arc::<Mutex<Screen>>::default();
            let shown = Arc::downgrade(&screen);
            // On a thread of their own, the rows' clocks keep running.
            std::thread::spawn(move || {
                while shown.upgrade().map(|screen| lock(&screen).draw("")).is_some() {
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
            screen
        });
        Self { terminal }
    }

    pub fn show(&self, progress: Progress<'_>) {
        let stamped = |line: &str| {
            format!("{} {line}", Utc::now().with_timezone(&host::zone()).format("%H:%M:%S"))
        };
        match (progress, &self.terminal) {
            (Progress::Line(line) | Progress::Step(line), None) => output::progress(&stamped(line)),
            (Progress::Line(line), Some(screen)) => {
                lock(screen).draw(&format!("{}\n", text::plain(&stamped(line))))
            }
            (Progress::Live(now), Some(screen)) => lock(screen).live.clone_from(now),
            (Progress::Step(_), Some(_)) | (Progress::Live(_), None) => {}
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(mut screen) = self.terminal.as_deref().map(lock) {
            screen.live = Live::default();
            screen.draw("");
        }
    }
}

fn lock(screen: &Mutex<Screen>) -> MutexGuard<'_, Screen> {
    screen.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Screen {
    live: Live,
    drawn: Vec<String>,
}

impl Screen {
    /// Replaces the rows, with `lasting` above them.
    fn draw(&mut self, lasting: &str) {
        let (height, width) = console::Term::stderr().size();
        let cut = |row: &String| {
            console::truncate_str(row, usize::from(width).saturating_sub(1), "…").into_owned()
        };
        let rows: Vec<String> =
            rows(&self.live).iter().take(usize::from(height).saturating_sub(1)).map(cut).collect();
        if rows != self.drawn || !lasting.is_empty() {
            // A night goes on after its terminal has closed.
            std::io::stderr().write_all(frame(self.drawn.len(), lasting, &rows).as_bytes()).ok();
            self.drawn = rows;
        }
    }
}

/// The cursor rests on a line of its own. At the end of a row, where indicatif leaves it, the
/// terminal's echo of Ctrl-C would wrap, and strand that row on the screen.
fn frame(old_rows: usize, lasting: &str, rows: &[String]) -> String {
    let rows: String = rows.iter().map(|row| format!("{row}\n")).collect();
    format!("\r{}\x1b[J{lasting}{rows}", "\x1b[A".repeat(old_rows))
}

/// Task, step, time and the agent's latest line; or what is being waited for, counting down.
pub fn rows(live: &Live) -> Vec<String> {
    let now = Utc::now();
    let span = |from: Time, to: Time| text::duration((to - from).to_std().unwrap_or_default());
    let mut rows: Vec<String> = live
        .running
        .iter()
        .map(|task| {
            let said = text::one_line(task.said.as_deref().unwrap_or(&task.title), 200);
            format!("▸ {}  {}  {}  {said}", task.claim.id, task.step, span(task.since, now))
        })
        .collect();
    rows.extend(
        live.activity.as_ref().map(|activity| format!("▸ {}", text::one_line(activity, 200))),
    );
    if let Some((wake, until)) = live.wake.as_ref().and_then(|wake| Some((wake, wake.until?))) {
        rows.push(format!(
            "· {} to go, until {}: {}",
            span(now, until),
            output::time(until),
            text::one_line(&wake.detail, 200)
        ));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_erases_the_old_rows_and_ends_on_a_fresh_line() {
        assert_eq!(frame(2, "done\n", &["▸ b".into()]), "\r\x1b[A\x1b[A\x1b[Jdone\n▸ b\n");
    }
}
