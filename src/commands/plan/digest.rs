//! What a planner needs to know, short enough to read whole: projects, queue and recent results.

use serde::Serialize;

use crate::changes::standing::Standings;
use crate::domain::config::Config;
use crate::domain::task::{State, TaskKind};
use crate::domain::text::{self, code, markdown};
use crate::domain::view::TaskView;
use crate::error::Result;

use crate::system::store::{Home, files};
use crate::views;

const MOST_QUEUED: usize = 100;
const MOST_RECENT: usize = 30;

#[derive(Serialize)]
pub struct Digest {
    pub projects: Vec<About>,
    pub queue: Vec<TaskView>,
    /// Newest first.
    pub recent: Vec<TaskView>,
}

#[derive(Serialize)]
pub struct About {
    pub name: String,
    pub path: String,
    pub notes: Option<String>,
    pub related: Vec<String>,
}

pub fn digest(home: &Home, config: &Config) -> Result<Digest> {
    let projects = config.projects.values().map(|project| About {
        name: project.name.clone(),
        path: files::expand(&project.keys.path).to_string_lossy().into_owned(),
        notes: project.keys.notes.clone(),
        related: project.keys.related.clone(),
    });
    let mut queue = views::tasks::overview(home, config)?.tasks();
    queue.truncate(MOST_QUEUED);
    let mut recent = views::tasks::finished(&mut Standings::new(home, config), &State::FINISHED)?;
    recent.retain(|task| task.kind != TaskKind::Script || task.state == State::Failed);
    recent.sort_by_key(|task| std::cmp::Reverse(task.ended_at));
    recent.truncate(MOST_RECENT);
    Ok(Digest { projects: projects.collect(), queue, recent })
}

impl Digest {
    pub fn markdown(&self) -> String {
        let project = |project: &About| {
            let mut lines = vec![format!("- {} in {}", code(&project.name), code(&project.path))];
            lines.extend(project.notes.iter().map(|notes| format!("  Notes: {}", markdown(notes))));
            if !project.related.is_empty() {
                lines.push(format!("  Related: {}", markdown(&project.related.join(", "))));
            }
            lines.join("\n")
        };
        let task = |task: &TaskView| {
            let mut facts = vec![task.label().to_owned()];
            facts.extend(task.project.clone());
            facts.extend(task.ended_at.map(|time| time.date_naive().to_string()));
            let (id, facts) = (code(task.id.as_str()), markdown(&facts.join(", ")));
            let waiting = task.waiting.as_ref().filter(|waiting| waiting.reason.needs_a_person());
            let said =
                [task.reason.as_ref(), waiting.map(|one| &one.detail), task.summary.as_ref()];
            let said = said.into_iter().flatten();
            let said = said.map(|said| format!("\n  > {}", markdown(&text::one_line(said, 400))));
            format!("- {id} ({facts}): {}{}", markdown(&task.title), said.collect::<String>())
        };
        let section = |title: &str, lines: Vec<String>| {
            let body = if lines.is_empty() { "None.".into() } else { lines.join("\n") };
            format!("## {title}\n\n{body}")
        };
        [
            section("Projects", self.projects.iter().map(project).collect()),
            section("Queued and drafted", self.queue.iter().map(task).collect()),
            section("Recent results and failures", self.recent.iter().map(task).collect()),
        ]
        .join("\n\n")
    }
}
