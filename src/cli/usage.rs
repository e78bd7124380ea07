//! `cq usage`.

use std::process::ExitCode;

use clap::Args;
use console::style;

use super::{Context, output};
use crate::domain::text;
use crate::domain::view::usage::{Row, Tally, UsageView};
use crate::error::Result;
use crate::views::usage;

const BAR_WIDTH: f64 = 20.0;

/// Show runs, tokens, cost, and pass and land rates, by day, project and model
#[derive(Args)]
#[command(after_help = "Examples:\n  cq usage\n  cq usage --days 90 --json")]
pub struct Usage {
    /// How far to look back, today included
    #[arg(long, default_value_t = 14)]
    days: usize,
}

impl Usage {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        cx.print(&usage::read(&cx.home()?, self.days)?, page)
    }
}

fn page(UsageView { total, by_day, by_project, by_model }: &UsageView) -> String {
    let period = text::count(by_day.len(), "day");
    if *total == Tally::default() {
        return format!("Nothing has run in the last {period}.");
    }
    let headline = format!(
        "Last {period}: {} · {} passed · {} of {} landed · cost {}",
        text::count(total.runs, "run"),
        total.passed,
        total.landed,
        text::count(total.changes, "change"),
        cost(total),
    );
    // A chart of cost would show the days of unknown cost as idle ones.
    let is_priced = total.unpriced == 0 && total.usage.cost_usd.is_some_and(|usd| usd > 0.0);
    let size = |day: &Tally| match day.usage.cost_usd {
        usd if is_priced => usd.unwrap_or(0.0),
        _ => day.runs as f64,
    };
    let most = by_day.iter().map(|day| size(&day.tally)).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |day: &Tally| "█".repeat((size(day) / most * BAR_WIDTH).ceil() as usize);
    let mut blocks = vec![
        style(headline).bold().to_string(),
        table("DAY", by_day, if is_priced { "COST BY DAY" } else { "RUNS BY DAY" }, bar),
        table("PROJECT", by_project, "", |_| String::new()),
        table("MODEL", by_model, "", |_| String::new()),
    ];
    if total.unpriced > 0 && total.usage.cost_usd.is_some() {
        let calls = text::count(total.unpriced, "call");
        blocks.push(format!("+ means at least: the cost of {calls} is unknown."));
    }
    blocks.join("\n\n")
}

fn table(title: &str, rows: &[Row], chart: &str, bar: impl Fn(&Tally) -> String) -> String {
    let rate = |rate: Option<f64>| rate.map_or("-".into(), |rate| format!("{:.0}%", rate * 100.0));
    let cells = |Row { name, tally }: &Row| {
        let used = tally.usage;
        let counts = [used.input_tokens, used.cached_tokens, used.output_tokens];
        let tokens = counts.into_iter().flatten().reduce(u64::saturating_add);
        let has_calls = tally.unpriced > 0 || used.cost_usd.is_some();
        [
            name.clone(),
            tally.runs.to_string(),
            rate(tally.pass_rate),
            rate(tally.land_rate),
            tokens.map_or(if has_calls { "unknown" } else { "-" }.into(), rounded),
            cost(tally),
            bar(tally),
        ]
    };
    output::table([title, "RUNS", "PASS", "LAND", "TOKENS", "COST", chart], rows.iter().map(cells))
}

fn cost(tally: &Tally) -> String {
    match (tally.usage.cost_usd, tally.unpriced) {
        (None, 0) => "-".into(),
        (usd @ Some(_), 1..) => format!("{}+", text::cost(usd)),
        (usd, _) => text::cost(usd),
    }
}

fn rounded(tokens: u64) -> String {
    match tokens {
        0..10_000 => tokens.to_string(),
        10_000..1_000_000 => format!("{}k", tokens / 1000),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}
