//! Plain-text email through the user's mail server.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use lettre::message::header::{ContentType, To};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::{self, SmtpTransport};
use lettre::{Message as Email, Transport};
use url::Url;

use super::{NO_ANSWER, is_local, with_link};
use crate::domain::channel::{Channel, Message};
use crate::error::{Error, Result};

pub fn send(channel: &Channel, message: &Message, timeout: Duration) -> Result<()> {
    let (from, to) = channel.mailboxes().map_err(Error::usage)?;
    let email = Email::builder()
        .message_id(Some(format!("<{}@{}>", uuid::Uuid::new_v4(), from.email.domain())))
        .from(from)
        .mailbox(To::from(to))
        .subject(&message.title)
        .header(ContentType::TEXT_PLAIN)
        .body(with_link(&message.message, message))
        .map_err(|error| Error::usage(error.to_string()))?;
    let mut server = SmtpTransport::from_url(server(channel)?.as_str()).map_err(failure)?;
    if let (Some(user), Some(password)) = (&channel.user, &channel.token) {
        server = server.credentials(Credentials::new(user.clone(), password.clone()));
    }
    server.timeout(Some(timeout)).build().send(&email).map(drop).map_err(failure)
}

/// A password never crosses the network in the clear: `smtp://` with a login requires STARTTLS.
fn server(channel: &Channel) -> Result<Url> {
    let mut url = channel.address().map_err(Error::usage)?;
    let logs_in = url.password().is_some() || channel.token.is_some();
    if url.scheme() == "smtp" && logs_in && !is_local(&url) {
        url.set_query(Some("tls=required"));
    }
    Ok(url)
}

fn failure(error: smtp::Error) -> Error {
    // A read that times out is "would block", which lettre 0.11 does not count as a timeout.
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    if error.is_timeout() || cause.is_some_and(|cause| cause.kind() == io::ErrorKind::WouldBlock) {
        Error::failed(NO_ANSWER)
    } else if error.is_permanent() {
        Error::usage(error.to_string())
    } else {
        Error::failed(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::channel::ChannelKind;

    #[test]
    fn a_login_to_another_machine_is_encrypted() {
        for (url, used) in [
            ("smtp://me:pw@mail.example", "smtp://me:pw@mail.example?tls=required"),
            ("smtps://me:pw@mail.example", "smtps://me:pw@mail.example"),
            ("smtp://me:pw@localhost:1025", "smtp://me:pw@localhost:1025"),
            ("smtp://relay.example", "smtp://relay.example"),
        ] {
            let channel =
                Channel { kind: ChannelKind::Email, url: Some(url.into()), ..Channel::default() };
            assert_eq!(server(&channel).unwrap().as_str(), used);
        }
    }
}
