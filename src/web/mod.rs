//! The dashboard: an embedded page and the JSON API behind it, on loopback only.
//!
//! Routes hold no logic. Each calls the command or view that the command line calls.

mod access;
mod api;
mod assets;
mod call;
mod changes;
mod guard;
mod preview;
mod prose;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};

pub use access::Link;

use crate::error::{Context, Error, ErrorKind, Result};
use crate::system::store::{DashboardCard, Home, Presence};

/// What every request is served from.
struct App {
    home: Home,
    token: String,
}

pub struct Server {
    pub link: Link,
    home: Home,
    listener: TcpListener,
    _presence: Option<Presence>,
}

impl Server {
    /// Port 0 takes any free one. A port that is in use is [`ErrorKind::Busy`].
    pub fn bind(home: &Home, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            let is_taken = error.kind() == std::io::ErrorKind::AddrInUse;
            let kind = if is_taken { ErrorKind::Busy } else { ErrorKind::Usage };
            Error::new(kind, format!("cannot serve the dashboard on port {port}: {error}"))
                .hint("choose another with `cq config set ui.port N`")
        })?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok(Self {
            link: Link::new(home, port)?,
            home: home.clone(),
            listener,
            _presence: Presence::claim(home, &DashboardCard { port })?,
        })
    }

    /// Serves for as long as the process lives. With no page open, it never wakes.
    pub fn serve(self) -> Result<()> {
        let app = Arc::new(App { home: self.home, token: self.link.token });
        let router = Router::new()
            .merge(api::routes())
            .route("/api/changes", get(changes::wait))
            .route("/ticket/{ticket}", post(access::redeem))
            .route("/preview/{id}/{key}/{name}", get(preview::serve))
            .fallback(assets::serve)
            .layer(middleware::from_fn_with_state(Arc::clone(&app), guard::check))
            .with_state(app);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serving =
            async { axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await };
        runtime.block_on(serving).context(|| "the dashboard stopped")
    }
}
