//! Channels as configured, and the bodies that webhooks receive.

use serde_json::json;

use super::*;
use crate::domain::settings::{Entry, Table};

/// `kind key=value key=value`.
fn channel(keys: &str) -> Channel {
    let entry = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap_or(("kind", pair));
        Entry::text(key, value)
    };
    Channel::from_entries(&keys.split(' ').map(entry).collect::<Vec<_>>()).unwrap()
}

fn saying(message: &str) -> Message {
    Message {
        title: "Night".into(),
        message: message.into(),
        url: Some("https://x.example/1".into()),
    }
}

#[test]
fn a_working_channel_has_a_safe_label_and_known_secrets() {
    let cases: [(&str, &str, &[&str]); 6] = [
        ("desktop", "desktop", &[]),
        (
            "ntfy url=https://n.example/topic token=tk",
            "ntfy (n.example)",
            &["https://n.example/topic", "tk"],
        ),
        ("pushover token=app user=person", "pushover", &["person", "app"]),
        ("webhook url=https://w.example/h name=team", "team", &["https://w.example/h"]),
        (
            "email url=smtps://me@x.example:p@w@m.example to=a@x.example,b@x.example",
            "email (m.example)",
            &["smtps://me@x.example:p@w@m.example", "p@w"],
        ),
        (
            "email url=smtp://m.example:587 to=a@x.example user=me token=p/w",
            "email (m.example)",
            &["p/w"],
        ),
    ];
    for (keys, label, secrets) in cases {
        let channel = channel(keys);
        assert_eq!(
            (channel.check(), &*channel.label(), &*channel.secrets()),
            (Ok(()), label, secrets)
        );
    }
}

#[test]
fn a_channel_that_cannot_work_is_refused_without_its_secret() {
    for (keys, error) in [
        ("url=https://w.example/SECRET", "kind \"desktop\" takes no `url`"),
        ("ntfy", "kind \"ntfy\" needs `url`"),
        ("ntfy url=n.example/SECRET", "`url` must be an address"),
        ("ntfy url=https://n.example/", "`url` must end in a topic"),
        ("ntfy url=https://n.example/t token=SECRETé", "`token` holds a space"),
        ("ntfy url=https://n.example/t user=SECRET", "`user` needs its password"),
        ("pushover token=SECRET", "kind \"pushover\" needs `user`"),
        ("webhook url=file:///SECRET", "`url` must be an address"),
        (
            "webhook url=https://w.example template={\"SECRET\":{{title}}}",
            "`template` must be JSON",
        ),
        ("webhook url=https://w.example template=[\"{{SECRET}}\"]", "`template` can use only"),
        ("email url=smtps://me:SECRET@m.example to=nobody", "`to` must be an email address"),
        ("email url=smtps://SECRET:12/34@m.example to=a@x.example", "`url` must be an address"),
    ] {
        let channel = channel(keys);
        let said = format!("{} {}", channel.check().unwrap_err(), channel.label());
        assert!(said.starts_with(error) && !said.contains("SECRET"), "{keys}: {said}");
    }
}

#[test]
fn slack_and_discord_get_their_own_shape_and_no_mentions() {
    let message = saying("<!channel> @here & @everyone");
    assert_eq!(
        channel("webhook url=https://hooks.slack.com/services/x").webhook_body(&message),
        Ok(
            json!({"text": "*Night*\n&lt;!channel&gt; @\u{200b}here &amp; @\u{200b}everyone\nhttps://x.example/1"})
        )
    );
    assert_eq!(
        channel("webhook url=https://discord.com/api/webhooks/x").webhook_body(&message),
        Ok(json!({
            "content": "**Night**\n<!channel> @here & @everyone\nhttps://x.example/1",
            "allowed_mentions": {"parse": []},
        }))
    );
}

#[test]
fn a_long_message_is_shortened_and_keeps_its_link() {
    for (host, key, limit) in [("discord.com", "content", 2000), ("hooks.slack.com", "text", 3000)]
    {
        let channel = channel(&format!("webhook url=https://{host}/x"));
        let body = channel.webhook_body(&saying(&"🌙<".repeat(9000))).unwrap();
        let text = body[key].as_str().unwrap();
        assert!((limit * 8 / 10..=limit).contains(&text.encode_utf16().count()));
        assert!(text.ends_with("…\nhttps://x.example/1"));
    }
}

proptest::proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn a_value_stays_text_in_a_template(text in r#"(\{\{url\}\}|\{\{|[a"\\\n,:}é]){0,12}"#) {
        let channel = channel(r#"webhook url=https://w.example template={"a":["{{message}}|{{title}}"],"n":1}"#);
        let expected = json!({"a": [format!("{text}|Night")], "n": 1});
        proptest::prop_assert_eq!(channel.webhook_body(&saying(&text)), Ok(expected));
    }
}
