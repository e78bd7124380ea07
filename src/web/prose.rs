//! An agent's Markdown as a tree of harmless elements. HTML in it stays text, and nothing loads.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

use crate::domain::text;

const MOST_BYTES: usize = 200_000;
const DEEPEST: usize = 20;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Prose {
    Text(String),
    Element {
        tag: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        href: Option<String>,
        children: Vec<Prose>,
    },
}

impl Prose {
    pub fn read(markdown: &str) -> Self {
        let markdown = text::abridge(markdown, MOST_BYTES);
        let mut events = Parser::new_ext(&markdown, Options::ENABLE_TABLES);
        Self::element("div", children(&mut events, 0))
    }

    /// For a program's output, in which no character is markup.
    pub fn verbatim(output: &str) -> Self {
        Self::element("pre", vec![Self::Text(text::abridge(output, MOST_BYTES))])
    }

    fn element(tag: &'static str, children: Vec<Self>) -> Self {
        Self::Element { tag, href: None, children }
    }
}

/// Reads to the end of the open element. What is nested too deep keeps only its text.
fn children(events: &mut Parser<'_>, depth: usize) -> Vec<Prose> {
    let (mut nodes, mut flattened) = (Vec::new(), 0);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == DEEPEST => flattened += 1,
            Event::Start(tag) => {
                let (tag, href) = name(&tag);
                nodes.push(Prose::Element { tag, href, children: children(events, depth + 1) });
            }
            Event::End(_) if flattened == 0 => break,
            Event::End(_) => flattened -= 1,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(Prose::Text(text.into_string()));
            }
            Event::Code(code) => {
                nodes.push(Prose::element("code", vec![Prose::Text(code.into_string())]))
            }
            Event::Rule => nodes.push(Prose::element("hr", Vec::new())),
            Event::HardBreak => nodes.push(Prose::element("br", Vec::new())),
            _ => nodes.push(Prose::Text(" ".into())),
        }
    }
    nodes
}

fn name(tag: &Tag<'_>) -> (&'static str, Option<String>) {
    let is_web = |url: &str| url.starts_with("https://") || url.starts_with("http://");
    let name = match tag {
        Tag::Link { dest_url, .. } if is_web(dest_url) => return ("a", Some(dest_url.to_string())),
        Tag::Paragraph => "p",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(None) => "ul",
        Tag::List(Some(_)) => "ol",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        _ => "span",
    };
    (name, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(node: &Prose) -> String {
        match node {
            Prose::Text(text) => text.clone(),
            Prose::Element { tag, href, children } => {
                let href = href.as_ref().map(|href| format!("@{href}")).unwrap_or_default();
                format!("{tag}{href}({})", children.iter().map(outline).collect::<String>())
            }
        }
    }

    #[test]
    fn only_harmless_elements_are_made() {
        for (markdown, expected) in [
            ("# A\n- **b** `c`", "div(h4(A)ul(li(strong(b) code(c))))"),
            ("a <img src=x onerror=f()>", "div(p(a <img src=x onerror=f()>))"),
            ("<script>f()</script>", "div(pre(<script>f()</script>))"),
            ("[a](javascript:f()) [b](https://x.test)", "div(p(span(a) a@https://x.test(b)))"),
            ("![alt](https://x.test/a.png)", "div(p(span(alt)))"),
        ] {
            assert_eq!(outline(&Prose::read(markdown)), expected);
        }
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let shown = outline(&Prose::read(&format!("{} deep\n\nafter", ">".repeat(50_000))));
        assert_eq!(shown.matches("blockquote").count(), DEEPEST);
        assert!(shown.contains("(deep)") && shown.ends_with("p(after))"), "{shown}");
    }
}
