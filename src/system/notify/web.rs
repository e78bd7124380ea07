//! The channels that are one HTTP request: ntfy, Pushover and webhooks.

use std::io::Read;
use std::time::Duration;

use serde_json::{Value as Json, json};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::{NO_ANSWER, is_local};
use crate::domain::channel::{Channel, Message};
use crate::domain::text;
use crate::error::{Error, ErrorKind, Result};

/// ntfy 2.21 turns a message of 4,096 bytes into an attachment, and takes 8 KiB of JSON.
pub fn ntfy(channel: &Channel, message: &Message, timeout: Duration) -> Result<()> {
    let (mut server, topic) = channel.topic().map_err(Error::usage)?;
    let mut room = 4000;
    let body = loop {
        let text = text::clip(&message.message, room);
        let body =
            json!({"topic": topic, "title": message.title, "message": text, "click": message.url});
        if text.len() < 4096 && body.to_string().len() < 8192 {
            break body;
        }
        room = room * 9 / 10;
    };
    let Some((user, password)) = channel.user.as_ref().zip(channel.token.as_ref()) else {
        return request(&server, channel.token.as_deref(), &body, timeout);
    };
    // ureq logs in with what the address holds, and the setters leave a `%` as it is.
    let [user, password] = [user, password].map(|text| text.replace('%', "%25"));
    server.set_username(&user).and(server.set_password(Some(&password))).expect("it has a host");
    request(&server, None, &body, timeout)
}

/// Pushover takes 1,024 characters of message and 512 of link.
pub fn pushover(channel: &Channel, message: &Message, timeout: Duration) -> Result<()> {
    let mut body = json!({
        "token": channel.token,
        "user": channel.user,
        "title": message.title,
        "message": text::clip(&message.message, 1024),
    });
    if let Some(url) = message.url.as_deref().filter(|url| url.len() <= 512) {
        body["url"] = url.into();
    }
    request(&channel.address().map_err(Error::usage)?, None, &body, timeout)
}

pub fn webhook(channel: &Channel, message: &Message, timeout: Duration) -> Result<()> {
    let url = channel.address().map_err(Error::usage)?;
    let body = channel.webhook_body(message).map_err(Error::usage)?;
    request(&url, channel.token.as_deref(), &body, timeout)
}

fn request(url: &Url, bearer: Option<&str>, body: &Json, timeout: Duration) -> Result<()> {
    let mut config = ureq::config::Config::builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would be followed with a GET, which succeeds and delivers nothing.
        .max_redirects(0)
        .user_agent(concat!("cq/", env!("CARGO_PKG_VERSION")));
    if is_local(url) {
        config = config.proxy(None);
    }
    let mut request =
        config.build().new_agent().post(url.as_str()).content_type("application/json");
    if let Some(token) = bearer {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let response = request.send(body.to_string()).map_err(|error| match error {
        ureq::Error::Timeout(_) => Error::failed(NO_ANSWER),
        error => Error::failed(error.to_string()),
    })?;
    let status = response.status();
    let kind = match status.as_u16() {
        200..300 => return Ok(()),
        // A login is worth another try, as the user may put it right.
        401 | 403 | 408 | 429 | 500.. => ErrorKind::Failed,
        _ => ErrorKind::Usage,
    };
    let mut said = Vec::new();
    // The status is the error; an answer that breaks off only says less about it.
    response.into_body().into_reader().take(8192).read_to_end(&mut said).ok();
    let said = String::from_utf8_lossy(&said);
    let is_page = said.trim_start().starts_with('<');
    Err(Error::new(kind, format!("it answered {status} {}", if is_page { "" } else { &said })))
}
