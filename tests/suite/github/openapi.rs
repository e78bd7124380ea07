//! Checks the mock's traffic against GitHub's OpenAPI description, at `CQ_TEST_GITHUB_OPENAPI`.
//!
//! Stricter than the description in one way: a property that it does not name is a fault.

use std::sync::LazyLock;

use crate::world::skip;
use serde_json::{Value as Json, json};

static DESCRIPTION: LazyLock<Option<Json>> = LazyLock::new(|| {
    let Some(path) = std::env::var_os("CQ_TEST_GITHUB_OPENAPI") else {
        skip("validation against GitHub's OpenAPI; set CQ_TEST_GITHUB_OPENAPI");
        return None;
    };
    Some(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
});

pub struct Operation(&'static Json);

fn resolved(schema: &'static Json) -> &'static Json {
    let pointer = schema["$ref"].as_str().map(|name| &name[1..]);
    pointer.map_or(schema, |at| resolved(DESCRIPTION.as_ref().unwrap().pointer(at).unwrap()))
}

fn each(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

pub fn is_available() -> bool {
    DESCRIPTION.is_some()
}

impl Operation {
    pub fn find(method: &str, path: &str) -> Result<Self, String> {
        let fits = |template: &str| {
            template.split('/').count() == path.split('/').count()
                && template
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(a, b)| a == b || a.starts_with('{'))
        };
        let paths = DESCRIPTION.as_ref().unwrap()["paths"].as_object().unwrap();
        let fitting = paths.iter().filter(|(template, _)| fits(template));
        let found = fitting.min_by_key(|(template, _)| template.matches('{').count());
        found
            .and_then(|(_, it)| it.get(method.to_lowercase()))
            .map(Self)
            .ok_or("no such call".into())
    }

    pub fn check_request(&self, query: &[(String, String)], body: &Json) -> Result<(), String> {
        for (name, value) in query {
            let mut known = each(&self.0["parameters"]).map(resolved);
            let parameter = known.find(|it| it["name"] == *name && it["in"] == "query");
            let value = value.parse::<u64>().map_or_else(|_| json!(value), Json::from);
            check(&parameter.ok_or(format!("no parameter {name}"))?["schema"], &value, name)?;
        }
        match &self.0["requestBody"]["content"]["application/json"]["schema"] {
            Json::Null if body.is_null() => Ok(()),
            schema => check(schema, body, "request"),
        }
    }

    /// Fills in the required properties that the mock has no opinion on, and checks the whole.
    pub fn complete_reply(&self, status: u16, body: &mut Json) -> Result<(), String> {
        // Any call can be refused or break down; the description lists that for only a few.
        let Some(reply) = self.0["responses"].get(status.to_string()).map(resolved) else {
            let is_general = matches!(status, 401 | 403 | 404 | 410 | 429 | 500..);
            return is_general.then_some(()).ok_or(format!("no status {status}"));
        };
        let schema = &reply["content"]["application/json"]["schema"];
        complete(schema, body);
        check(schema, body, "reply")
    }
}

fn complete(schema: &'static Json, value: &mut Json) {
    let schema = resolved(schema);
    let schema =
        each(&schema["oneOf"]).chain(each(&schema["anyOf"])).next().map_or(schema, resolved);
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| complete(&schema["items"], item)),
        Json::Object(fields) => {
            for name in each(&schema["required"]).filter_map(Json::as_str) {
                fields.entry(name).or_insert_with(|| blank(&schema["properties"][name]));
            }
            fields
                .iter_mut()
                .for_each(|(name, field)| complete(&schema["properties"][name], field));
        }
        _ => {}
    }
}

fn blank(schema: &'static Json) -> Json {
    let schema = resolved(schema);
    match schema["type"].as_str() {
        _ if schema["nullable"] == true => Json::Null,
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("string") => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        _ => json!({}),
    }
}

fn check(schema: &'static Json, value: &Json, at: &str) -> Result<(), String> {
    let schema = resolved(schema);
    if value.is_null() && schema["nullable"] == true {
        return Ok(());
    }
    let choices: Vec<_> = each(&schema["oneOf"]).chain(each(&schema["anyOf"])).collect();
    let is_typed = match schema["type"].as_str() {
        Some("string") => value.is_string(),
        Some("integer" | "number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some(_) => value.is_object(),
        None => true,
    };
    let is_listed = !schema["enum"].is_array() || each(&schema["enum"]).any(|it| it == value);
    let is_chosen = choices.is_empty() || choices.iter().any(|it| check(it, value, at).is_ok());
    if !(is_typed && is_listed && is_chosen) {
        return Err(format!("{at} cannot be {value}"));
    }
    each(value).try_for_each(|item| check(&schema["items"], item, at))?;
    let (Some(fields), Some(known)) = (value.as_object(), schema["properties"].as_object()) else {
        return Ok(());
    };
    if let Some(name) =
        each(&schema["required"]).find(|it| !fields.contains_key(it.as_str().unwrap()))
    {
        return Err(format!("{at} lacks {name}"));
    }
    fields.iter().try_for_each(|(name, field)| {
        let at = format!("{at}.{name}");
        check(known.get(name).ok_or(format!("{at} is unknown"))?, field, &at)
    })
}

#[test]
fn the_description_catches_wrong_traffic() {
    if !is_available() {
        return;
    }
    let create = Operation::find("POST", "/repos/ann/shop/pulls").unwrap();
    for (body, fault) in [
        (json!({"head": "a"}), "request lacks \"base\""),
        (json!({"head": "a", "base": "b", "draft": "yes"}), "request.draft cannot be \"yes\""),
        (json!({"head": "a", "base": "b", "drafted": true}), "request.drafted is unknown"),
    ] {
        assert_eq!(create.check_request(&[], &body), Err(fault.into()));
    }
    let merged = create.complete_reply(201, &mut json!({"state": "merged"}));
    assert_eq!(merged, Err("reply.state cannot be \"merged\"".into()));
    assert!(Operation::find("PUT", "/repos/ann/shop/pulls").is_err());
}
