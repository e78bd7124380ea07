//! A `.claudeq` bundle: `task.json` and `prompt.md`. It comes from somebody else, so it can say
//! what to do and when, but never what the task may do.

use serde_json::{Map, Value as Json, json};

use super::fields::Fields;
use super::{Draft, Parcel};
use crate::domain::Time;
use crate::domain::config::{Config, Resolved};
use crate::domain::provider::Kind;
use crate::domain::settings::{Notify, Setting};
use crate::domain::task::{TaskId, TaskKind};
use crate::domain::text;

pub const EXTENSION: &str = "claudeq";
/// Packed or unpacked. It is also claudeq's own limit.
pub const MAX_BYTES: usize = 4 << 20;
const FORMAT: &str = "claudeq-task";
const SETTINGS: &str = "task.json";
const PROMPT: &str = "prompt.md";
/// claudeq needs a folder, and asks for another when this one is not there.
const NO_FOLDER: &str = "choose-a-folder";

/// `files` are the zip's.
pub fn read(files: &[(String, Vec<u8>)], config: &Config) -> Result<Parcel, String> {
    let is_clutter = |path: &str| path.starts_with("__MACOSX/") || path.ends_with(".DS_Store");
    let files: Vec<_> = files.iter().filter(|(path, _)| !is_clutter(path)).collect();
    let folders = files.iter().filter_map(|(path, _)| path.strip_suffix(SETTINGS));
    let is_near = |folder: &&str| folder.find('/').map_or(0, |at| at + 1) == folder.len();
    let folder = match folders.filter(is_near).collect::<Vec<_>>().as_slice() {
        [folder] => *folder,
        [] => return Err(format!("it has no {SETTINGS}, so it is no bundle")),
        _ => return Err(format!("it has more than one {SETTINGS}")),
    };
    let paths = [SETTINGS, PROMPT].map(|name| format!("{folder}{name}"));
    let content = |wanted: &String| {
        let found = files.iter().find(|(path, _)| path == wanted);
        let (_, bytes) = found.ok_or_else(|| format!("it has no {PROMPT}"))?;
        text::decode(bytes).map_err(|why| format!("{wanted}: {why}"))
    };
    let envelope: Json = serde_json::from_str(&content(&paths[0])?)
        .map_err(|error| format!("{SETTINGS} is not JSON: {error}"))?;
    let prompt = content(&paths[1])?;
    let task = match envelope["task"].as_object() {
        _ if envelope["format"] != FORMAT => Err(format!("its `format` is not `{FORMAT}`")),
        _ if envelope["format_version"] != 1 => Err("this cq reads only `format_version` 1".into()),
        _ if prompt.trim().is_empty() => Err(format!("its {PROMPT} is empty")),
        task => task.ok_or_else(|| format!("{SETTINGS} has no `task`")),
    }?;
    let mut draft = Draft::new(PROMPT, &[&envelope["task"].to_string(), &prompt], &prompt);
    carry(&mut draft, task.clone(), &envelope, config);
    let others = files.iter().filter(|(path, _)| !paths.contains(path));
    let notes = others.map(|(path, _)| format!("left out: the file {path}")).collect();
    Ok(Parcel { drafts: vec![draft], notes, ..Parcel::default() })
}

fn carry(draft: &mut Draft, mut task: Map<String, Json>, envelope: &Json, config: &Config) {
    let mut take = |key: &str| task.remove(key).unwrap_or_default();
    let line =
        |value: &Json| value.as_str().map(|it| text::one_line(it, 200)).filter(|it| !it.is_empty());
    draft.label = line(&take("id")).unwrap_or_else(|| "the task".into());
    let (trigger, at, cron) = (take("trigger"), take("fixed_at"), take("cron"));
    let start = match trigger.as_str() {
        Some("fixed") => Some(("at", at)),
        Some("cron") => Some(("cron", cron)),
        None | Some("asap" | "") => None,
        Some(other) => {
            draft.notes.push(format!("left out: the trigger `{other}`"));
            None
        }
    };
    for (key, value) in [("title", take("name")), ("group", take("group"))].into_iter().chain(start)
    {
        line(&value).into_iter().for_each(|value| draft.set(key, value));
    }
    for (is_set, key, value) in [
        (take("enabled") == false, "enabled", "false"),
        (take("notify_on_result") == true, "notify", "always"),
        (take("quiet_history") == true, "quiet", "true"),
        (envelope["cq"]["kind"] == "answer", "kind", "answer"),
    ] {
        if is_set {
            draft.set(key, value);
        }
    }
    if take("kind") == "script" {
        draft.notes.push("it is a script; read it, and then set `kind: script` yourself".into());
    }

    let hint = &envelope["provider"];
    let (model, effort) = (line(&take("model")).or(line(&hint["model"])), take("reasoning_effort"));
    let wanted = line(&hint["kind"]);
    let provider = wanted.as_ref().map(|kind| only_provider(kind, config)).transpose();
    match provider {
        Err(why) => draft.notes.push(format!("left out: its provider and model, since {why}")),
        Ok(provider) => {
            provider.into_iter().for_each(|name| draft.set("provider", name));
            for (key, word) in [("model", model), ("effort", line(&effort))] {
                // It becomes an argument of the agent's program.
                match word {
                    Some(word) if word.starts_with('-') || word.contains(' ') => {
                        draft.notes.push(format!("left out: the {key} `{word}`"));
                    }
                    word => word.into_iter().for_each(|word| draft.set(key, word)),
                }
            }
        }
    }

    let says_nothing =
        [json!(null), json!(false), json!(""), json!([]), json!("default"), json!(NO_FOLDER)];
    let rest = task.iter().filter(|(_, value)| !says_nothing.contains(value));
    let rest: Vec<String> = rest.map(|(key, _)| text::code(key)).collect();
    if !rest.is_empty() {
        draft.notes.push(format!("left out, as a bundle cannot set them: {}", rest.join(", ")));
    }
}

/// Two accounts of one kind are not alike, so cq does not choose between them.
fn only_provider<'a>(wanted: &str, config: &'a Config) -> Result<&'a str, String> {
    let of_kind =
        config.providers.iter().filter(|(_, it)| it.enabled && kind_name(it.kind) == Some(wanted));
    match of_kind.map(|(name, _)| name.as_str()).collect::<Vec<_>>().as_slice() {
        [only] => Ok(only),
        [] => Err(format!("you have no provider of kind `{wanted}`")),
        _ => Err(format!("you have several providers of kind `{wanted}`")),
    }
}

/// A `command` provider is a program of the user's, and means nothing elsewhere.
fn kind_name(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Claude => Some("claude-code"),
        Kind::Codex | Kind::Opencode | Kind::Gemini => Some(kind.word()),
        Kind::Command => None,
    }
}

pub struct Export<'a> {
    pub resolved: &'a Resolved,
    pub provider: Option<Kind>,
    pub at: Option<Time>,
    pub now: Time,
    /// Takes secrets and local paths out of a text.
    pub scrub: &'a dyn Fn(&str) -> String,
}

impl Export<'_> {
    /// Not the task's id, which was made from the title as it is here.
    pub fn name(&self) -> String {
        TaskId::numbered(0, &self.title()).as_str().replacen("000-", "", 1)
    }

    fn title(&self) -> String {
        (self.scrub)(text::without_cut_word(&self.resolved.task.title))
    }

    pub fn files(&self) -> [(&'static str, String); 2] {
        let Resolved { task, settings, .. } = self.resolved;
        let keys = &task.keys;
        let model = settings.model.as_deref().map(self.scrub);
        let mut fields = json!({
            "id": self.name(),
            "name": self.title(),
            "kind": (keys.kind == TaskKind::Script).then_some("script"),
            "working_dir": NO_FOLDER,
            "group": keys.group.as_deref().map(self.scrub),
            "trigger": if keys.cron.is_some() { "cron" } else if self.at.is_some() { "fixed" } else { "asap" },
            "fixed_at": self.at,
            "cron": keys.cron.show(),
            "parallel": false,
            "enabled": keys.enabled,
            "model": model,
            "reasoning_effort": settings.effort,
            "permissions": "default",
            "notify_on_result": settings.notify == Notify::Always,
            "quiet_history": settings.quiet,
        });
        fields.as_object_mut().expect("it is an object").retain(|_, value| !value.is_null());
        let mut envelope = json!({
            "format": FORMAT,
            "format_version": 1,
            "exported_at": self.now.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            "task": fields,
        });
        if let Some(kind) = self.provider.and_then(kind_name) {
            envelope["provider"] = json!({"kind": kind});
        }
        if keys.kind == TaskKind::Answer {
            envelope["cq"] = json!({"kind": keys.kind});
        }
        [
            (SETTINGS, format!("{envelope:#}\n")),
            (PROMPT, format!("{}\n", (self.scrub)(&self.prompt()))),
        ]
    }

    fn prompt(&self) -> String {
        let task = &self.resolved.task;
        match task.keys.kind {
            TaskKind::Script => task.body.clone(),
            TaskKind::Change | TaskKind::Answer => {
                let sections = ["project", "dependson", "testcommand", "testcommands", "model"];
                Fields::take(&task.body, &sections).rest
            }
        }
    }

    /// What stays behind.
    pub fn notes(&self) -> Vec<String> {
        let task = &self.resolved.task;
        let travels = ["project", "provider", "model", "effort", "notify", "quiet"];
        let own = task.overrides.iter().map(|entry| entry.name());
        let keys = [
            ("after", !task.keys.after.is_empty()),
            ("inputs", !task.keys.inputs.is_empty()),
            ("dir", task.keys.dir.is_some()),
            ("closes", task.keys.closes.is_some()),
        ];
        let keys = keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.to_owned());
        let left = own.filter(|key| !travels.contains(&key.as_str())).chain(keys);
        let left: Vec<String> = left.map(|key| text::code(&key)).collect();
        let mut notes = Vec::new();
        notes.extend((!left.is_empty()).then(|| format!("left out: {}", left.join(", "))));
        if (self.scrub)(&self.prompt()) != self.prompt() {
            notes.push("secrets or paths of this machine were taken out of its text".into());
        }
        notes
    }
}
