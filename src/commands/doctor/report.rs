//! A bug report that can be pasted in public.
//!
//! Nothing is filtered out of it, because nothing private can get in: its fields hold only
//! numbers and words that are compiled into cq.

use std::collections::BTreeMap;

use serde::Serialize;

use super::DoctorFinding;
use crate::domain::config::Config;
use crate::domain::settings::Table;
use crate::views::report;

use crate::system::store::Home;
use crate::views;

type Word = &'static str;
type Tally = BTreeMap<Word, usize>;

#[derive(Serialize)]
pub struct BugReport {
    cq: Word,
    system: [Word; 2],
    findings: Vec<Line>,
    /// Each table of the config, with the keys that differ from their defaults.
    tables: Vec<(Word, Vec<Word>)>,
    queue: Tally,
    waiting: Tally,
    /// Outcomes and flags.
    last_night: Tally,
}

#[derive(Serialize)]
struct Line {
    level: Word,
    area: Word,
    gist: Word,
    version: Vec<u32>,
}

/// What cannot be read is left out; the findings say that it could not.
pub fn bug_report(home: &Home, findings: &[DoctorFinding]) -> BugReport {
    let config = home.config().ok();
    let overview = config.as_ref().and_then(|config| views::tasks::overview(home, config).ok());
    let tasks = overview.map(|overview| overview.tasks()).unwrap_or_default();
    let night = config.as_ref().and_then(|config| report::read(home, config, None).ok());
    let verdicts = night.iter().flat_map(|night| &night.tasks).flat_map(|task| {
        let flags = task.flags.iter().map(|flag| flag.word());
        task.outcome.map(|outcome| outcome.word()).into_iter().chain(flags)
    });
    let line = |DoctorFinding { level, area, gist, version, .. }: &DoctorFinding| Line {
        level: level.word(),
        area,
        gist,
        version: version.clone(),
    };
    BugReport {
        cq: env!("CARGO_PKG_VERSION"),
        system: [std::env::consts::OS, std::env::consts::ARCH],
        findings: findings.iter().map(line).collect(),
        tables: config.as_ref().map(tables).unwrap_or_default(),
        queue: tally(tasks.iter().map(|task| task.state.word())),
        waiting: tally(tasks.iter().filter_map(|task| Some(task.waiting.as_ref()?.reason.word()))),
        last_night: tally(verdicts),
    }
}

fn tables(config: &Config) -> Vec<(Word, Vec<Word>)> {
    fn changed<T: Table>(table: &T) -> Vec<Word> {
        let (own, default) = (table.show(), T::default().show());
        T::KEYS.iter().copied().filter(|key| own.get(*key) != default.get(*key)).collect()
    }
    let mut tables = vec![
        ("defaults", changed(&config.defaults)),
        ("night", changed(&config.night)),
        ("schedule", changed(&config.schedule)),
    ];
    tables.extend(config.projects.values().map(|one| ("project", changed(&one.settings))));
    tables.extend(config.providers.values().map(|one| (one.kind.word(), changed(one))));
    tables.extend(config.channels.iter().map(|one| (one.kind.word(), changed(one))));
    tables
}

fn tally(words: impl Iterator<Item = Word>) -> Tally {
    words.fold(Tally::new(), |mut tally, word| {
        *tally.entry(word).or_default() += 1;
        tally
    })
}

impl BugReport {
    pub fn markdown(&self) -> String {
        let listed =
            |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let mut lines = vec![format!("cq {} on {}\n\nFindings:\n", self.cq, self.system.join(" "))];
        for Line { level, area, gist, version } in &self.findings {
            let version: Vec<String> = version.iter().map(u32::to_string).collect();
            lines.push(format!("- {level}: {area} {gist} {}", version.join(".")).trim_end().into());
        }
        lines.push("\nSettings that differ from their defaults:\n".into());
        for (table, keys) in &self.tables {
            lines.push(format!(
                "- {table}: {}",
                listed(keys.iter().map(|&key| key.into()).collect())
            ));
        }
        lines.push("\nTasks:\n".into());
        for (title, tally) in [
            ("unfinished", &self.queue),
            ("waiting", &self.waiting),
            ("last night", &self.last_night),
        ] {
            let counts = tally.iter().map(|(word, count)| format!("{count} {word}"));
            lines.push(format!("- {title}: {}", listed(counts.collect())));
        }
        lines.join("\n")
    }
}
