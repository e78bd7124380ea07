//! A night's progress: lines in a log, and on a terminal also a live row for each running task.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::Utc;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::output;
use crate::domain::view::status::Live;
use crate::domain::{Time, text};
use crate::flows::runner::Progress;
use crate::system::host;

pub struct Display {
    /// The rows are drawn on the bar's own thread, so that their clocks keep running.
    terminal: Option<(ProgressBar, Arc<Mutex<Live>>)>,
}

impl Display {
    pub fn new() -> Self {
        let terminal = std::io::stderr().is_terminal().then(|| {
            let live = Arc::new(Mutex::new(Live::default()));
            let shown = Arc::clone(&live);
            let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
                let width = usize::from(console::Term::stderr().size().1).saturating_sub(1);
                let rows = rows(&shown.lock().unwrap_or_else(PoisonError::into_inner));
                let cut: Vec<_> =
                    rows.iter().map(|row| console::truncate_str(row, width, "…")).collect();
                // It writes to a string.
                out.write_str(&cut.join("\n")).ok();
            };
            let style = ProgressStyle::with_template("{rows}")
                .expect("the template is valid")
                .with_key("rows", draw);
            let bar = ProgressBar::new_spinner().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(200));
            (bar, live)
        });
        Self { terminal }
    }

    pub fn show(&self, progress: Progress<'_>) {
        let stamped = |line: &str| {
            format!("{} {line}", Utc::now().with_timezone(&host::zone()).format("%H:%M:%S"))
        };
        match (progress, &self.terminal) {
            (Progress::Line(line) | Progress::Step(line), None) => output::progress(&stamped(line)),
            (Progress::Line(line), Some((bar, _))) => {
                bar.suspend(|| output::progress(&stamped(line)))
            }
            (Progress::Live(now), Some((_, live))) => {
                live.lock().unwrap_or_else(PoisonError::into_inner).clone_from(now)
            }
            (Progress::Step(_), Some(_)) | (Progress::Live(_), None) => {}
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some((bar, _)) = &self.terminal {
            bar.finish_and_clear();
        }
    }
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
