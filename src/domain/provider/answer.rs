//! Answers that follow a JSON schema, for agents that cannot be held to one.

use serde_json::Value;

/// Each false start costs a parse, so text that is all braces is given up on.
const FALSE_STARTS: usize = 200;

pub fn prompt(question: &str, schema: &Value) -> String {
    format!(
        "{}\n\nEnd your reply with one JSON object that follows this JSON Schema:\n\n{schema}\n",
        question.trim_end()
    )
}

/// The last JSON object in `message` that has every key which `schema` requires.
pub fn find(message: &str, schema: &Value) -> Option<Value> {
    let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut found = None;
    let mut rest = message;
    let mut false_starts = 0;
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let keyed = rest[1..].trim_start().starts_with(['"', '}']);
        if let Some(Ok(object)) = keyed.then(|| values.next()).flatten() {
            rest = &rest[values.byte_offset()..];
            if object != *schema && required().all(|key| object.get(key).is_some()) {
                found = Some(object);
            }
            continue;
        }
        false_starts += usize::from(keyed);
        if false_starts > FALSE_STARTS {
            return None;
        }
        rest = &rest[1..];
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_fitting_object_is_the_answer() {
        let schema = json!({"type": "object", "required": ["verdict"]});
        let pass = Some(json!({"verdict": "pass"}));
        for (message, expected) in [
            (r#"{"verdict":"pass"}"#, pass.clone()),
            ("Looks right.\n```json\n{\n  \"verdict\": \"pass\"\n}\n```\nThanks", pass.clone()),
            (r#"fn f() { {"verdict":"fail"} } so: {"verdict":"pass"} {"other":1}"#, pass),
            (
                r#"{"verdict":"a } b","x":{"verdict":1}}"#,
                Some(json!({"verdict":"a } b","x":{"verdict":1}})),
            ),
            (r#"{"verdict":"pa"#, None),
            ("Done.", None),
            (&r#"{"a":"#.repeat(100_000), None),
        ] {
            assert_eq!(find(message, &schema), expected, "{message:.80}");
        }
    }

    #[test]
    fn an_echoed_prompt_is_no_answer() {
        let schema = json!({"type": "object"});
        assert_eq!(find(&prompt("Well?", &schema), &schema), None);
    }
}
