//! An artifact's content. An agent wrote it, so it is served where it can reach nothing.
//!
//! A frame sends no token, so the address holds a key that opens this one artifact alone.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::call::blocking;
use super::{App, access};
use crate::error::{Error, ErrorKind, Result};
use crate::queue::artifacts::{self, Artifact};

/// An opaque origin even in a tab of its own, with no network, forms or pop-ups.
const SANDBOX: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; img-src data: blob:; font-src data:; media-src data: blob:; \
    frame-ancestors 'self'";
/// Browsers show no PDF in a sandbox; their viewers have an origin of their own.
const PDF: &str = "frame-ancestors 'self'";

pub fn address(token: &str, artifact: &Artifact) -> String {
    let name: String =
        url::form_urlencoded::byte_serialize(artifact.label.name.as_bytes()).collect();
    format!("/preview/{}/{}/{}", artifact.id, key(token, &artifact.id), name.replace('+', "%20"))
}

fn key(token: &str, id: &str) -> String {
    let digest = Sha256::digest(format!("{token}/{id}"));
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) async fn serve(
    State(app): State<Arc<App>>,
    Path((id, given, _)): Path<(String, String, String)>,
) -> Result<impl IntoResponse> {
    if !access::matches(given.as_bytes(), key(&app.token, &id).as_bytes()) {
        return Err(Error::new(ErrorKind::NotFound, "no artifact has this address"));
    }
    let Artifact { path, media_type, .. } =
        blocking(move || artifacts::find(&app.home, &id)).await?;
    let file = tokio::fs::File::open(path).await?;
    let chunks = futures_util::stream::try_unfold(file, |mut file| async {
        let mut chunk = Vec::with_capacity(64 * 1024);
        let read = file.read_buf(&mut chunk).await?;
        std::io::Result::Ok((read > 0).then_some((chunk, file)))
    });
    let policy = if media_type == "application/pdf" { PDF } else { SANDBOX };
    let charset = if media_type.starts_with("text/") { "; charset=utf-8" } else { "" };
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}{charset}")),
        (header::CONTENT_SECURITY_POLICY, policy.into()),
    ];
    Ok((headers, Body::from_stream(chunks)))
}
