//! One API request as a blocking function sees it, and an error as a client does.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::App;
use crate::changes::merge_verifier::MergeContext;
use crate::domain::config::Config;
use crate::domain::task::TaskId;
use crate::domain::view::TaskView;
use crate::error::{Error, ErrorKind, Result};
use crate::queue::config;
use crate::system::process::Stop;
use crate::system::store::{Home, QueueFile};
use crate::views;

const MOST_BODY_BYTES: usize = 32 << 20;

pub struct Call {
    pub home: Home,
    pub config: Config,
    /// What is wrong with the file, when `config` is the last good one.
    pub broken: Option<Error>,
    pub token: String,
    pub bytes: axum::body::Bytes,
    segments: HashMap<String, String>,
    uri: Uri,
}

impl Call {
    /// The part of the path that the route calls `{name}`.
    pub fn segment(&self, name: &str) -> &str {
        &self.segments[name]
    }

    /// The task in the path. Its id must be whole: a page that still shows a removed task must
    /// not act on another that starts alike.
    pub fn file(&self) -> Result<QueueFile> {
        let id = TaskId::new(self.segment("id")).map_err(Error::usage)?;
        let missing = || Error::new(ErrorKind::NotFound, format!("no task is called `{id}`"));
        self.home.locate(&id)?.ok_or_else(missing)
    }

    pub fn view(&self, file: &QueueFile) -> Result<TaskView> {
        views::tasks::one(&self.home, &self.config, file)
    }

    /// For a command that verifies. A request cannot be interrupted, and shows no progress.
    pub fn unattended<T>(&self, run: impl FnOnce(&MergeContext<'_>) -> T) -> T {
        run(&MergeContext { home: &self.home, stop: &Stop::default(), progress: &|_| () })
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = Query::try_from_uri(&self.uri);
        parsed.map(|query| query.0).map_err(|why| Error::usage(why.body_text()))
    }

    /// No body is `{}`.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(if self.bytes.is_empty() { b"{}" } else { &self.bytes })
            .map_err(|why| Error::usage(format!("the body cannot be used: {why}")))
    }
}

/// A route that answers with what `handle` returns, as JSON.
pub(super) fn on<T: Serialize + 'static>(
    method: MethodFilter,
    handle: fn(&Call) -> Result<T>,
) -> MethodRouter<Arc<App>> {
    let route = move |State(app): State<Arc<App>>, Path(segments), request: Request| async move {
        let uri = request.uri().clone();
        let bytes = axum::body::to_bytes(request.into_body(), MOST_BODY_BYTES).await;
        let bytes = bytes.map_err(|_| {
            Error::usage(format!("the body is over the limit of {} MiB", MOST_BODY_BYTES >> 20))
        })?;
        blocking(move || {
            let (home, token) = (app.home.clone(), app.token.clone());
            let (config, broken) = config::in_force(&home)?;
            let call = Call { config, broken, home, token, bytes, segments, uri };
            Ok(Json(handle(&call)?).into_response())
        })
        .await
    };
    axum::routing::on(method, route)
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let crashed = |error| Error::failed(format!("cq crashed while answering: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(crashed)?
}

pub fn refusal(status: StatusCode, error: &Error) -> Response {
    (status, Json(json!({"error": error.message, "hint": error.hint}))).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.kind {
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound | ErrorKind::NotInstalled | ErrorKind::NoRepository => {
                StatusCode::NOT_FOUND
            }
            ErrorKind::Busy | ErrorKind::Outdated => StatusCode::CONFLICT,
            ErrorKind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Interrupted | ErrorKind::Damaged | ErrorKind::Failed => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        refusal(status, &self)
    }
}
