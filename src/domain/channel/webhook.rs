//! A webhook's body. Values go into the strings of the parsed template, so they stay text.

use serde_json::{Value as Json, json};

use super::{Channel, Message, without_tags};
use crate::domain::text;

#[derive(Clone, Copy, PartialEq)]
enum Service {
    Slack,
    Discord,
    Other,
}

impl Channel {
    pub fn webhook_body(&self, message: &Message) -> Result<Json, String> {
        let url = self.address()?;
        let is_at = |domain: &str| {
            let rest = url.host_str().and_then(|host| host.strip_suffix(domain));
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let service = if is_at("slack.com") {
            Service::Slack
        } else if is_at("discord.com") || is_at("discordapp.com") {
            Service::Discord
        } else {
            Service::Other
        };
        let mut body = match (&self.template, service) {
            (Some(template), _) => serde_json::from_str(template).map_err(|error| {
                format!(
                    "`template` must be JSON with its placeholders inside strings, such as \
                     {{\"text\": \"{{{{message}}}}\"}}: {error}"
                )
            })?,
            (None, Service::Slack) => json!({"text": "*{{title}}*\n{{message}}\n{{url}}"}),
            (None, Service::Discord) => json!({"content": "**{{title}}**\n{{message}}\n{{url}}"}),
            (None, Service::Other) => {
                json!({"title": "{{title}}", "message": "{{message}}", "url": "{{url}}"})
            }
        };
        fill_all(&mut body, "", message, service)?;
        if let (Service::Discord, Some(body)) = (service, body.as_object_mut()) {
            body.entry("allowed_mentions").or_insert(json!({"parse": []}));
        }
        Ok(body)
    }
}

impl Service {
    /// The longest string that it takes under `key`, in UTF-16 units.
    fn limit(self, key: &str) -> usize {
        match (self, key) {
            (Self::Slack, _) => 3000,
            (Self::Discord, "title" | "name") => 256,
            (Self::Discord, "value") => 1024,
            (Self::Discord, _) => 2000,
            (Self::Other, _) => 16_000,
        }
    }

    /// Slack reads `<!channel>` as a mention and `<url|label>` as a disguised link.
    fn escape(self, value: &str) -> String {
        match self {
            // In a block a bare `@here` is a mention too, unless a zero-width space splits it.
            Self::Slack => {
                ["here", "channel", "everyone"].iter().fold(without_tags(value), |value, all| {
                    value.replace(&format!("@{all}"), &format!("@\u{200b}{all}"))
                })
            }
            Self::Discord | Self::Other => value.to_owned(),
        }
    }
}

fn fill_all(json: &mut Json, key: &str, message: &Message, service: Service) -> Result<(), String> {
    match json {
        Json::String(template) => *template = fit(template, message, service, service.limit(key))?,
        Json::Array(items) => {
            items.iter_mut().try_for_each(|item| fill_all(item, key, message, service))?;
        }
        Json::Object(map) => {
            map.iter_mut().try_for_each(|(key, item)| fill_all(item, key, message, service))?;
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
    Ok(())
}

/// Shortens the message before the title, and both before the link is touched.
fn fit(template: &str, message: &Message, service: Service, max: usize) -> Result<String, String> {
    let mut room = max;
    loop {
        let value = |name: &str| match name {
            "title" => Some(text::one_line(&message.title, room.min(150))),
            "message" => Some(text::clip(&message.message, room)),
            "url" => Some(message.url.clone().unwrap_or_default()),
            _ => None,
        };
        let filled = fill(template, |name| value(name).map(|value| service.escape(&value)))?;
        if filled.encode_utf16().count() <= max || room == 0 {
            return Ok(text::clip(filled.trim_end(), max));
        }
        room = room * 9 / 10;
    }
}

/// One pass, so a value that looks like a placeholder stays as it is.
fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{") {
        let known =
            after.split_once("}}").and_then(|(name, rest)| Some((value(name.trim())?, rest)));
        let (value, after) =
            known.ok_or("`template` can use only {{title}}, {{message}} and {{url}}")?;
        filled.extend([before, &value]);
        rest = after;
    }
    Ok(filled + rest)
}
