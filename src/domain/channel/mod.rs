//! Where notifications go, as configured in `[[channels]]`. No error here repeats a value.

#[cfg(test)]
mod tests;
mod webhook;

use lettre::message::{Mailbox, Mailboxes};
use serde::{Deserialize, Serialize};
use url::Url;

use super::secrets::Secrets;
use super::settings::{table, words};
use super::text;

table! {
    pub struct Channel {
        kind: ChannelKind = ChannelKind::Desktop,
        name: Option<String> = None,
        /// The ntfy topic, the webhook, the mail server, or another address for Pushover's API.
        url: Option<String> = None,
        /// A webhook's JSON body, with `{{title}}`, `{{message}}` and `{{url}}` inside its strings.
        template: Option<String> = None,
        /// A bearer token, Pushover's application token, or the password of `user`.
        token: Option<String> = None,
        /// Pushover's user key, or the login for ntfy or the mail server.
        user: Option<String> = None,
        from: Option<String> = None,
        to: Vec<String> = Vec::new(),
    }
}

words! {
    pub enum ChannelKind {
        Desktop = "desktop",
        Ntfy = "ntfy",
        Pushover = "pushover",
        Webhook = "webhook",
        Email = "email",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub title: String,
    pub message: String,
    pub url: Option<String>,
}

impl Message {
    /// A link that holds a secret is dropped, since half of one leads nowhere.
    pub fn redacted(&self, secrets: &crate::domain::secrets::Secrets) -> Self {
        Self {
            title: secrets.redact(&self.title).into(),
            message: secrets.redact(&self.message).into(),
            url: self.url.clone().filter(|url| secrets.redact(url) == *url),
        }
    }
}

impl Message {
    /// Without escapes or control characters, and with a title and a text that are never empty.
    pub fn plain(&self) -> Self {
        let or = |text: String, other: &str| if text.is_empty() { other.into() } else { text };
        let title = or(text::one_line(&self.title, 150), "cq");
        let message = or(text::plain(&text::clip(&self.message, 100_000)).trim().into(), &title);
        // A link that is cut short leads somewhere else, so a very long one is left out.
        let url = self.url.as_ref().filter(|url| url.len() <= 1000);
        let url = url.map(|url| text::one_line(url, 1000)).filter(|url| !url.is_empty());
        Self { title, message, url }
    }
}

impl Channel {
    /// Why this channel cannot work. The reason reads after the channel's label and a colon.
    pub fn check(&self) -> Result<(), String> {
        let (needed, optional): (&[&str], &[&str]) = match self.kind {
            ChannelKind::Desktop => (&[], &[]),
            ChannelKind::Ntfy => (&["url"], &["token", "user"]),
            ChannelKind::Pushover => (&["token", "user"], &["url"]),
            ChannelKind::Webhook => (&["url"], &["template", "token"]),
            ChannelKind::Email => (&["url", "to"], &["from", "user", "token"]),
        };
        let keys = [
            ("url", self.url.is_some()),
            ("template", self.template.is_some()),
            ("token", self.token.is_some()),
            ("user", self.user.is_some()),
            ("from", self.from.is_some()),
            ("to", !self.to.is_empty()),
        ];
        for (key, is_set) in keys {
            if !is_set && needed.contains(&key) {
                return Err(format!("kind \"{}\" needs `{key}`", self.kind));
            }
            if is_set && !needed.contains(&key) && !optional.contains(&key) {
                return Err(format!("kind \"{}\" takes no `{key}`; check `kind`", self.kind));
            }
        }
        if self.user.is_some() && self.token.is_none() {
            return Err("`user` needs its password as `token`".into());
        }
        let is_bearer = self.user.is_none();
        if is_bearer && self.token.iter().any(|token| !token.chars().all(|c| c.is_ascii_graphic()))
        {
            return Err("`token` holds a space or another character that no token has".into());
        }
        match self.kind {
            ChannelKind::Desktop => Ok(()),
            ChannelKind::Ntfy => self.topic().map(drop),
            ChannelKind::Pushover => self.address().map(drop),
            ChannelKind::Webhook => {
                let sample = Message { title: "t".into(), message: "m".into(), url: None };
                self.webhook_body(&sample).map(drop)
            }
            ChannelKind::Email if is_bearer && self.token.is_some() => {
                Err("`token` is the password of `user`, which is missing".into())
            }
            ChannelKind::Email => self.address().and(self.mailboxes()).map(drop),
        }
    }

    /// What must never be printed.
    pub fn secrets(&self) -> Vec<&str> {
        let url = self.url.as_deref();
        let login = url.and_then(|url| url.split_once("://")?.1.rsplit_once('@'));
        let password = login.and_then(|(login, _)| Some(login.split_once(':')?.1));
        let private = match self.kind {
            ChannelKind::Ntfy | ChannelKind::Webhook => url,
            ChannelKind::Pushover => self.user.as_deref(),
            ChannelKind::Desktop | ChannelKind::Email => url.filter(|_| password.is_some()),
        };
        let secrets = [private, password, self.token.as_deref()].into_iter().flatten();
        secrets.filter(|secret| !secret.is_empty()).collect()
    }

    /// A server's answer without the secrets, or the parts of the address, that it may repeat.
    pub fn redact(&self, answer: &str) -> String {
        let parts = self.url.as_deref().unwrap_or_default().splitn(4, '/').nth(3);
        let parts = parts.unwrap_or_default().split(['/', '?', '&', '=']);
        Secrets::new([], self.secrets().into_iter().chain(parts)).redact(answer).into_owned()
    }

    /// Names the same destination after a restart or a change of `token`, and reveals nothing.
    pub fn id(&self) -> String {
        let keys = [&self.url, &self.user, &self.template].map(|key| key.as_deref().unwrap_or(""));
        let to = self.to.iter().map(String::as_str);
        format!("{}-{}", self.kind, text::digest(keys.into_iter().chain(to)))
    }

    /// Its name, or else its kind and host. Safe to print.
    pub fn label(&self) -> String {
        let url = self.url.as_ref().and_then(|_| self.address().ok());
        match (&self.name, url.as_ref().and_then(Url::host_str)) {
            (Some(name), _) => text::one_line(name, 60),
            (None, Some(host)) => format!("{} ({host})", self.kind),
            (None, None) => self.kind.to_string(),
        }
    }

    pub fn address(&self) -> Result<Url, String> {
        const WEB: [&str; 2] = ["https", "http"];
        let (schemes, example) = match self.kind {
            ChannelKind::Email => (["smtps", "smtp"], "smtps://user:password@mail.example.com:465"),
            ChannelKind::Ntfy => (WEB, "https://ntfy.sh/your-topic"),
            ChannelKind::Pushover => (WEB, "https://api.pushover.net/1/messages.json"),
            ChannelKind::Webhook | ChannelKind::Desktop => (WEB, "https://example.com/hook"),
        };
        let default = (self.kind == ChannelKind::Pushover).then_some(example);
        let url = self.url.as_deref().or(default).and_then(|url| Url::parse(url).ok());
        // An unescaped `/`, `?` or `#` in a password would turn the user's name into the host.
        let is_whole = |url: &Url| {
            let rest = url[url::Position::BeforePath..].trim_start_matches('/');
            self.kind != ChannelKind::Email || matches!(rest, "" | "?tls=required")
        };
        url.filter(|url| schemes.contains(&url.scheme()) && url.has_host() && is_whole(url))
            .ok_or_else(|| format!("`url` must be an address such as {example}"))
    }

    /// An ntfy channel's server and topic.
    pub fn topic(&self) -> Result<(Url, String), String> {
        let mut server = self.address()?;
        let path = server.path().trim_end_matches('/').to_owned();
        let (root, topic) = path.rsplit_once('/').unwrap_or_default();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if !(1..=64).contains(&topic.len()) || !topic.chars().all(is_allowed) {
            return Err("`url` must end in a topic of up to 64 letters, digits, - and _, such as \
                        https://ntfy.sh/your-topic"
                .into());
        }
        server.set_path(&format!("{root}/"));
        Ok((server, topic.into()))
    }

    /// An email's sender, by default its first recipient, and its recipients.
    pub fn mailboxes(&self) -> Result<(Mailbox, Mailboxes), String> {
        let read = |key: &str, text: &str| {
            let wrong = |_| format!("`{key}` must be an email address such as me@example.com");
            text.trim().parse::<Mailbox>().map_err(wrong)
        };
        let to = self.to.iter().map(|to| read("to", to)).collect::<Result<_, _>>()?;
        let from = self.from.as_ref().or(self.to.first()).map_or("", String::as_str);
        Ok((read("from", from)?, to))
    }
}

/// Text for a service that reads `<` and `&` as markup.
pub fn without_tags(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
