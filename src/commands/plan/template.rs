//! The ready-made recurring tasks in `queue/templates/`.

use crate::domain::settings::words;
use crate::domain::{prompt, text};

words! {
    pub enum Template {
        Planner = "planner",
        Monitor = "monitor",
        Watcher = "watcher",
    }
}

impl Template {
    /// A task's text, with the user's `words` in their place, or else the template's own.
    pub fn fill(self, words: &str) -> String {
        let template = match self {
            Self::Planner => include_str!("../../../queue/templates/planner.md"),
            Self::Monitor => include_str!("../../../queue/templates/monitor.md"),
            Self::Watcher => include_str!("../../../queue/templates/watcher.md"),
        };
        let values = [("text", words.trim()), ("subject", &text::one_line(words, 60))];
        prompt::render(template, &values).expect("the built-in templates render")
    }
}
