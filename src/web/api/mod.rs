//! The routes under `/api/`, as `docs/api.md` lists them.

mod results;
mod settings;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::routing::MethodFilter;
use serde_json::json;

use super::App;
use super::call::{Call, on};
use crate::error::{Error, Result};

use crate::commands::config;
use crate::queue::client::{self, Request};
use crate::queue::engine_state;
use crate::views;
use crate::views::status;

const GET: MethodFilter = MethodFilter::GET;
const POST: MethodFilter = MethodFilter::POST;
const PATCH: MethodFilter = MethodFilter::PATCH;
const DELETE: MethodFilter = MethodFilter::DELETE;

pub(super) fn routes() -> Router<Arc<App>> {
    let routes = [
        ("status", on(GET, status)),
        (
            "pause",
            on(POST, |call| engine_state::pause(&call.home).map(|()| json!({"paused": true}))),
        ),
        (
            "resume",
            on(POST, |call| engine_state::resume(&call.home).map(|()| json!({"paused": false}))),
        ),
        (
            "night",
            on(POST, |call| {
                client::submit(&call.home, &Request::Night { from: chrono::Utc::now() })
            }),
        ),
        ("tasks", on(GET, tasks::list)),
        ("tasks", on(POST, tasks::add)),
        ("check", on(POST, tasks::check)),
        ("tasks/{id}", on(GET, |call| call.view(&call.file()?))),
        ("tasks/{id}", on(PATCH, tasks::edit)),
        ("tasks/{id}", on(DELETE, tasks::remove)),
        ("tasks/{id}/source", on(GET, tasks::source)),
        ("import", on(POST, tasks::import)),
        ("tasks/{id}/export", on(GET, tasks::export)),
        ("tasks/{id}/approve", on(POST, tasks::approve)),
        ("tasks/{id}/move", on(POST, tasks::reorder)),
        ("tasks/{id}/run", on(POST, tasks::run)),
        ("tasks/{id}/cancel", on(POST, tasks::cancel)),
        ("tasks/{id}/detail", on(GET, results::detail)),
        ("tasks/{id}/diff", on(GET, results::diff)),
        ("tasks/{id}/logs", on(GET, results::logs)),
        ("tasks/{id}/logs/{name}", on(GET, results::log)),
        ("tasks/{id}/land", on(POST, results::land)),
        ("tasks/{id}/check", on(POST, results::check)),
        ("tasks/{id}/retry", on(POST, results::retry)),
        ("tasks/{id}/discard", on(POST, results::discard)),
        ("tasks/{id}/pr", on(POST, results::pull_request)),
        ("land", on(POST, results::land_all)),
        ("undo", on(POST, results::undo)),
        ("notice-merges", on(POST, results::notice_merges)),
        ("report", on(GET, results::report)),
        ("timeline", on(GET, results::timeline)),
        ("runs", on(GET, results::runs)),
        ("runs/read", on(POST, results::mark_read)),
        ("usage", on(GET, results::usage)),
        ("artifacts", on(GET, results::artifacts)),
        ("artifacts/{id}", on(DELETE, results::delete_artifact)),
        ("config", on(GET, |call| Ok(config::shown(&call.config)))),
        ("config", on(PATCH, settings::change)),
        ("projects", on(POST, settings::add_project)),
        ("providers", on(GET, settings::last_checks)),
        ("providers", on(POST, settings::add_provider)),
        ("providers/{name}", on(DELETE, settings::remove_provider)),
        ("providers/{name}/check", on(POST, settings::check_provider)),
        ("channels", on(POST, settings::add_channel)),
        ("channels/{index}", on(PATCH, settings::edit_channel)),
        ("channels/{index}", on(DELETE, settings::remove_channel)),
        ("channels/{index}/test", on(POST, settings::test_channel)),
    ];
    let add = |router: Router<_>, (path, route)| router.route(&format!("/api/{path}"), route);
    routes.into_iter().fold(Router::new(), add)
}

fn status(call: &Call) -> Result<status::Status> {
    let overview = views::tasks::overview(&call.home, &call.config)?;
    let mut status = status::read(&call.home, &call.config, &overview)?;
    status.warnings.extend(call.broken.as_ref().map(Error::with_remedy));
    Ok(status)
}
