//! What a forge leaves out when it shows Markdown. Nobody has read it, so no agent is given it.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

/// `markdown` without its HTML comments, and the link definitions that stand in for comments.
/// Those inside code are shown, and so are kept.
pub fn remove(markdown: &str) -> String {
    let parser = Parser::new(markdown);
    let definitions = parser.reference_definitions().iter().map(|(_, definition)| definition);
    let notes = definitions.filter(|definition| ["#", ""].contains(&&*definition.dest));
    let mut hidden: Vec<Range<usize>> = notes.map(|definition| definition.span.clone()).collect();
    for (event, span) in parser.into_offset_iter() {
        if matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)) {
            let mut from = span.start;
            while let Some(start) = markdown[from..span.end].find("<!--").map(|at| from + at) {
                from =
                    markdown[start + 2..span.end].find("-->").map_or(span.end, |at| start + at + 5);
                hidden.push(start..from);
            }
        }
    }
    hidden.sort_by_key(|span| span.start);
    let (mut shown, mut done) = (String::new(), 0);
    for span in hidden {
        shown.push_str(&markdown[done..span.start.max(done)]);
        done = done.max(span.end);
    }
    shown + &markdown[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_is_not_shown_goes() {
        for (markdown, expected) in [
            ("a <!-- b --> c", "a  c"),
            ("<!-- a\r\n\r\nb -->\r\nc", "\r\nc"),
            ("> <!-- a\n> b -->\n> c", "> \n> c"),
            ("<details><!-- a -->b<!-->c</details>", "<details>bc</details>"),
            ("a\n\n<!-- never closed\n\nb", "a\n\n"),
            ("[//]: # (a)\n\nb", "\n\nb"),
            ("`<!-- a -->`", "`<!-- a -->`"),
            ("```\n<!-- a -->\n```", "```\n<!-- a -->\n```"),
            ("[a]\n\n[a]: https://example.com", "[a]\n\n[a]: https://example.com"),
        ] {
            assert_eq!(remove(markdown), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::domain::seeded())]
        #[test]
        fn nothing_is_ever_added(markdown in "(<!--|-->|é|\n|> |`|<p>|\\[a\\]: #| ){0,16}") {
            let mut left = markdown.chars();
            prop_assert!(remove(&markdown).chars().all(|kept| left.any(|c| c == kept)));
        }
    }
}
