//! What every request must pass, since the API can run code: its Host, its Origin and its token.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::call::refusal;
use super::{App, access};
use crate::error::Error;

/// Trusted Types with no policy makes the browser refuse to parse any string as HTML or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; manifest-src 'self'; frame-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

pub(super) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match objection(&app, &request) {
        Some((status, error)) => refusal(status, &error),
        None => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn objection(app: &App, request: &Request) -> Option<(StatusCode, Error)> {
    let sent = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // A name that a stranger's DNS points here is refused. Any port will do, for `ssh -L`.
    let host = sent(header::HOST).unwrap_or_default();
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    if !["127.0.0.1", "localhost", "[::1]"].contains(&with_port.map_or(host, |(name, _)| name)) {
        let error = Error::usage("the dashboard answers only to 127.0.0.1 and localhost");
        return Some((StatusCode::FORBIDDEN, error));
    }
    if sent(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some((StatusCode::FORBIDDEN, Error::usage("another site may not call cq")));
    }
    let has_token = sent(header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && access::matches(token.as_bytes(), app.token.as_bytes())
        });
    (request.uri().path().starts_with("/api/") && !has_token).then(|| {
        let error = Error::usage("the token is missing or wrong");
        (
            StatusCode::UNAUTHORIZED,
            error.hint("send `Authorization: Bearer TOKEN`; `cq ui` prints it"),
        )
    })
}
