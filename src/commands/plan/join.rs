//! One task for each of several providers, and one more that merges their results.

use crate::domain::config::Config;
use crate::domain::settings::Entry;
use crate::domain::task::{self, Task, TaskId, TaskKind};
use crate::domain::text;
use crate::error::{Error, Result};
use crate::queue::tasks::{self, NewTask};
use crate::system::store::Home;

pub struct Panel<'a> {
    pub providers: &'a [String],
    /// What to make of the results. The first provider does it.
    pub join: Option<&'a str>,
}

/// Gives each task to `add`, the join last. With a join, the others are answers unless they say.
pub fn add(
    home: &Home,
    config: &Config,
    asked: &NewTask<'_>,
    panel: &Panel<'_>,
    add: &mut dyn FnMut(NewTask<'_>) -> Result<TaskId>,
) -> Result<()> {
    let name = |name: &String| config.provider_name(name.trim()).map_err(Error::usage);
    let providers = panel.providers.iter().map(name).collect::<Result<Vec<_>>>()?;
    let mut text = task::with_keys(asked.text, &asked.keys)?;
    if panel.join.is_some() && !task::sets(&text, "kind")? {
        text = task::with_keys(&text, &[Entry::text("kind", "answer")])?;
    }
    let task = Task::parse(&text)?;
    let is_repeated = |at: usize| providers[..at].contains(&providers[at]);
    let fault = match () {
        () if providers.is_empty() => Some("--join needs --provider, such as claude,codex"),
        () if (0..providers.len()).any(is_repeated) => Some("--provider names one twice"),
        () if panel.join.is_some_and(|join| join.trim().is_empty()) => Some("--join is empty"),
        () if task.keys.kind == TaskKind::Script => Some("a script has no provider"),
        () if task.keys.cron.is_some() && panel.join.is_some() => {
            Some("a join cannot recur; have a recurring script run this command")
        }
        () if providers.len() > 1 && task.own::<String>("model").is_some() => {
            Some("a model belongs to one provider; set each provider's `model` in the config")
        }
        () => None,
    };
    fault.map_or(Ok(()), |fault| Err(Error::usage(fault)))?;
    let chosen = asked.chosen_id()?;
    let ids: Vec<_> = providers.iter().map(|name| Some(chosen.as_ref()?.suffixed(name))).collect();
    // In a run, a used id is known work rather than a mistake.
    for id in ids.iter().chain([&chosen]).flatten().filter(|_| asked.cwd.is_some()) {
        tasks::refuse_taken(home, id)?;
    }

    let mut put = |text: &str, keys: Vec<Entry>, id: &Option<TaskId>| {
        let id = id.as_ref().map(TaskId::as_str);
        add(NewTask { text, keys, id, is_draft: asked.is_draft, cwd: asked.cwd, origin: None })
    };
    let mut inputs = Vec::new();
    for (provider, id) in providers.iter().zip(&ids) {
        let title = format!("{provider}: {}", task.title);
        let keys = vec![Entry::text("provider", provider), Entry::text("title", title)];
        inputs.push(String::from(put(&text, keys, id)?));
    }
    let Some(join) = panel.join else { return Ok(()) };
    let question = text::fenced("markdown", &text::abridge(&task.body, 32 * 1024));
    let body = format!("{}\n\nEach of the inputs was given this task:\n\n{question}", join.trim());
    let mut keys = task.overrides;
    keys.extend([
        Entry::text("title", ""),
        Entry::text("after", ""),
        Entry::text("kind", "answer"),
        Entry::text("provider", &providers[0]),
        Entry::list("inputs", inputs),
    ]);
    put(&task::with_body(&text, &body)?, keys, &chosen).map(drop)
}
