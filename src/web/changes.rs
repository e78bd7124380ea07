//! Live updates: a request that is answered once the home differs from what the page has seen.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};

use super::App;
use super::call::blocking;
use crate::error::Result;
use crate::views::pulse::Pulse;

const INTERVAL: Duration = Duration::from_millis(400);

/// The pulse changes at least once a minute, so no request is held for longer.
pub(super) async fn wait(
    State(app): State<Arc<App>>,
    Query(seen): Query<Pulse>,
) -> Result<Json<Pulse>> {
    loop {
        // Waiting first bounds how often a busy night redraws the page.
        if seen != Pulse::default() {
            tokio::time::sleep(INTERVAL).await;
        }
        let home = app.home.clone();
        let now = blocking(move || Pulse::read(&home)).await?;
        if now != seen {
            return Ok(Json(now));
        }
    }
}
