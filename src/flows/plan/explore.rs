//! The side call behind `plan` and `prep`: an agent that may only read, in a checkout of the base.

use std::sync::Arc;

use chrono::Utc;

use crate::domain::config::{Config, Resolved};
use crate::domain::event::{Route, Spend, Step};
use crate::domain::judge::Answer;
use crate::domain::plan::{Outline, Plan};
use crate::domain::prompt::{self, Prompt};
use crate::domain::provider::{Class, Mode, Reply, Signal};
use crate::domain::schedule::{self, Admission};
use crate::domain::task::{State, TaskId};
use crate::domain::{text, when};
use crate::error::{Error, Result};
use crate::flows::agent::{self, Call};
use crate::flows::board::Board;
use crate::flows::site::{Site, Surroundings};
use crate::flows::slot::{Name, Slot};
use crate::flows::{control, projects, providers};
use crate::system::git::Repo;
use crate::system::host;
use crate::system::process::Stop;
use crate::system::store::{Home, files};

pub struct Question<'a> {
    pub prompt: Prompt,
    pub values: &'a [(&'static str, &'a str)],
    /// How many tasks the answer may have.
    pub most: usize,
    /// The queued task that it is about.
    pub about: Option<&'a TaskId>,
}

/// Asks with the settings of `planner`. Nothing in the queue changes.
pub fn ask(
    home: &Home,
    config: &Config,
    planner: &Resolved,
    question: &Question<'_>,
    show: &mut dyn FnMut(&str),
) -> Result<(Outline, Spend)> {
    let settings = &planner.settings;
    let board = Board::read(home, config)?;
    let route = open_route(home, config, &board, planner)?;
    let prompt = render(home, config, &board, planner, question)?;
    let project = settings.project.as_deref().unwrap_or("none");
    show(&format!("{} is reading {project}", route.provider));

    let _only_planner = home.lock_for_editing(&format!("plan-{}", text::digest([project])))?;
    let repo = planner.repository.as_ref().map(|path| Repo::open(&files::expand(path)));
    let repo = repo.transpose()?;
    let around = Surroundings::new(home, config, settings, repo.as_ref(), &Stop::default())?;
    let around = Arc::new(around);
    let site = match (&planner.task.keys.dir, &repo) {
        (None, Some(repo)) => {
            let mut slot = Slot::open(&around, repo.root(), Name::Spare("plan"))?;
            slot.check_out(&projects::base(repo, settings)?.commit)?;
            slot.site
        }
        (dir, _) => Site::new(&around, dir.as_deref().map(files::expand).as_deref(), 0)?,
    };
    // Only the last call for each project is kept.
    let logs = home.logs().join("plans").join(project);
    files::remove(&logs)?;
    let call = Call {
        step: Step::Plan,
        provider: &config.providers[&route.provider],
        model: route.model.as_deref(),
        effort: settings.effort.as_deref().filter(|_| route.provider == settings.provider),
        prompt: &prompt,
        mode: Mode::Ask { schema: &Plan::schema(), may_read_files: true },
        budget_usd: settings.budget_usd,
        log_stem: &logs.join("plan"),
        outbox: None,
    };
    let called = agent::call(&site, &call, &mut |signal| {
        if let Signal::Used(tool) = signal {
            show(&text::one_line(&tool, 200));
        }
        Ok(())
    })?;
    tell_account(home, &route, &call, &called.reply)?;
    match called.reply.class {
        Class::Limit { .. } => drop(open_route(home, config, &board, planner)?),
        Class::Auth => {
            return Err(Error::failed(format!("{} refused the login", route.provider))
                .hint(providers::login_remedy(&route.provider, call.provider)));
        }
        _ => {}
    }

    let outline = called.answer::<Plan>().and_then(|plan| plan.check(question.most));
    let outline = outline.map_err(|why| {
        let why = around.secrets.redact(&why);
        Error::failed(format!("{} gave no usable plan: {why}", route.provider))
            .hint(format!("no task was changed; its output is in {}", logs.display()))
    })?;
    let Reply { usage, billing, model, .. } = called.reply;
    let model = model.or(route.model);
    Ok((outline, Spend { step: Step::Plan, provider: route.provider, model, usage, billing }))
}

/// The wanted provider, or its fallback, unless their gates are closed.
fn open_route(home: &Home, config: &Config, board: &Board, planner: &Resolved) -> Result<Route> {
    let settings = &planner.settings;
    let wanted = Route { provider: settings.provider.clone(), model: settings.model.clone() };
    let (conditions, admission) = (control::conditions(home)?, Admission::unbounded());
    let unready = providers::unready(home, config);
    let mut snapshot = board.snapshot(config, &conditions, &admission, &[]);
    snapshot.unready = &unready;
    schedule::route(&snapshot, &wanted, true, Utc::now()).map_err(|closed| {
        let until = closed.until.map(|until| when::describe(until, Utc::now(), host::zone()));
        let until = until.map(|until| format!(", until {until}")).unwrap_or_default();
        Error::failed(format!("cannot plan now: {}{until}", closed.detail))
            .hint("try again later, or name another --provider")
    })
}

/// A limit that this call met closes the gate for the night too. An engine finds out for itself.
fn tell_account(home: &Home, route: &Route, call: &Call<'_>, reply: &Reply) -> Result<()> {
    if home.engine()?.is_some() || !matches!(reply.class, Class::Done | Class::Limit { .. }) {
        return Ok(());
    }
    let mut conditions = control::conditions(home)?;
    let model = call.model.or(call.provider.model.as_deref());
    let call =
        schedule::Call { provider: call.provider, model, reply, was_alone: true, remedy: "" };
    conditions.accounts.entry(route.provider.clone()).or_default().record(&call, Utc::now());
    control::save_conditions(home, &conditions)
}

fn render(
    home: &Home,
    config: &Config,
    board: &Board,
    Resolved { settings, .. }: &Resolved,
    question: &Question<'_>,
) -> Result<String> {
    let others = board.entries.iter().filter(|entry| {
        entry.file.state != State::Recurring && Some(&entry.file.id) != question.about
    });
    let queued: Vec<&str> = others
        .filter_map(|entry| entry.item.resolved.as_ref().ok())
        .filter(|other| other.settings.project == settings.project)
        .map(|other| other.task.title.as_str())
        .take(100)
        .collect();
    let queued = (!queued.is_empty()).then(|| text::fenced("text", &queued.join("\n")));
    let verify = settings.verify.as_ref().filter(|verify| !verify.is_none());
    let project = settings.project.as_ref().and_then(|name| config.projects.get(name));
    let craft = home.prompt(
        prompt::TASKS,
        &[
            ("verify", &verify.map(|verify| text::code(verify.script())).unwrap_or_default()),
            ("instructions", settings.instructions.as_deref().unwrap_or_default()),
            ("notes", project.and_then(|one| one.keys.notes.as_deref()).unwrap_or_default()),
            ("queued", &queued.unwrap_or_default()),
        ],
    )?;
    let most = question.most.to_string();
    home.prompt(question.prompt, &[question.values, &[("craft", &craft), ("most", &most)]].concat())
}
