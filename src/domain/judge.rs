//! What the judge and the strategist must answer.

use serde::Deserialize;
use serde_json::{Value, json};

/// The shape of a side call's answer.
pub trait Answer: serde::de::DeserializeOwned {
    /// Strict, as some providers demand: every property required, and no others allowed.
    fn schema() -> Value;
}

/// A strict JSON schema for an object with these properties.
pub fn object(properties: Value) -> Value {
    let required: Vec<&String> =
        properties.as_object().into_iter().flat_map(|map| map.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

#[derive(Debug, Deserialize)]
pub struct Grades {
    pub criteria: Vec<Grade>,
}

#[derive(Debug, Deserialize)]
pub struct Grade {
    pub criterion: String,
    pub met: bool,
    #[serde(default)]
    pub evidence: String,
}

impl Answer for Grades {
    fn schema() -> Value {
        let grade = object(json!({
            "criterion": {"type": "string"},
            "evidence": {"type": "string"},
            "met": {"type": "boolean"},
        }));
        object(json!({"criteria": {"type": "array", "items": grade}}))
    }
}

/// How many grades a whole answer has: one for each outermost list item, or one for prose.
pub fn expected_grades(criteria: Option<&str>) -> usize {
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};
    let (mut depth, mut items) = (0, 0);
    for event in Parser::new(criteria.unwrap_or_default()) {
        match event {
            Event::Start(Tag::List(_)) => depth += 1,
            Event::End(TagEnd::List(_)) => depth -= 1,
            Event::Start(Tag::Item) if depth == 1 => items += 1,
            _ => {}
        }
    }
    items.max(1)
}

#[derive(Debug, Deserialize)]
pub struct Strategy {
    pub approach: String,
}

impl Answer for Strategy {
    fn schema() -> Value {
        object(json!({"approach": {"type": "string"}}))
    }
}
