//! The home's token, and the links that carry it to a browser.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::App;
use crate::error::{Error, ErrorKind, Result};
use crate::system::store::{Home, files};

const TICKET: &str = "ui-ticket";

#[derive(Debug, Clone, Serialize)]
pub struct Link {
    pub url: String,
    pub port: u16,
    pub token: String,
}

impl Link {
    /// The token is made once and kept, so that an installed window goes on working.
    pub fn new(home: &Home, port: u16) -> Result<Self> {
        let path = home.dashboard_token_file();
        files::create(&path, secret().as_bytes())?;
        let token = files::read_text(&path)?.unwrap_or_default().trim().to_owned();
        if token.len() < 32 || !token.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Error::usage(format!("{} does not hold a token", path.display()))
                .hint("delete it, and cq makes a new one"));
        }
        Ok(Self { url: format!("http://127.0.0.1:{port}/?token={token}"), port, token })
    }

    /// A link that works once. Other users can read a browser's arguments, so the token is not
    /// put among them.
    pub fn for_browser(&self, home: &Home) -> Result<String> {
        let ticket = secret();
        files::replace(&home.state(TICKET), ticket.as_bytes())?;
        Ok(format!("http://127.0.0.1:{}/?ticket={ticket}", self.port))
    }
}

fn secret() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}

/// Takes the same time wherever the two differ, and whatever their lengths.
pub(super) fn matches(given: &[u8], secret: &[u8]) -> bool {
    let pairs = Sha256::digest(given).into_iter().zip(Sha256::digest(secret));
    pairs.fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

/// Gives the token for a ticket. Nothing here awaits, so no two requests can spend the same one.
pub(super) async fn redeem(
    State(app): State<Arc<App>>,
    Path(given): Path<String>,
) -> Result<Json<String>> {
    let path = app.home.state(TICKET);
    if !files::read(&path)?.is_some_and(|ticket| matches(given.as_bytes(), &ticket)) {
        return Err(Error::new(ErrorKind::NotFound, "this link has been used").hint("cq ui"));
    }
    files::remove(&path).map(|()| Json(app.token.clone()))
}
