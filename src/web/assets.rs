//! The page's files, embedded in the binary.

use axum::http::{Uri, header};
use axum::response::IntoResponse;

use crate::error::{Error, ErrorKind, Result};

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed! {
    "index.html", "icon.svg", "manifest.json", "main.js", "api.js", "dom.js", "format.js",
    "parts/actions.js", "parts/arrange.js", "parts/controls.js", "parts/diff.js",
    "parts/editor.js", "parts/feedback.js", "parts/highlight.js", "parts/keys.js", "parts/log.js",
    "parts/shell.js", "parts/task.js", "parts/theme.js", "parts/timeline.js",
    "parts/transfer.js",
    "views/activity.js", "views/artifacts.js", "views/morning.js", "views/queue.js",
    "views/settings.js", "views/usage.js",
    "style/base.css", "style/shell.css", "style/task.css", "style/views.css",
};

pub async fn serve(uri: Uri) -> Result<impl IntoResponse> {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let missing = || Error::new(ErrorKind::NotFound, format!("nothing is at {}", uri.path()));
    let (name, content) = FILES.iter().find(|(known, _)| *known == name).ok_or_else(missing)?;
    let kind = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    Ok(([(header::CONTENT_TYPE, kind)], *content))
}
