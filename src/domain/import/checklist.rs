//! A Markdown checklist. Each open box is a task, with whatever is nested under it.

use std::collections::HashMap;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Draft, MAX_DRAFTS, Parcel};
use crate::domain::text::{self, count};

pub fn read(text: &str) -> Result<Parcel, String> {
    // A list copied from a page has no-break spaces, which Markdown takes for letters.
    let text = &text::plain(text).replace('\u{a0}', " ");
    let mut parcel = Parcel::default();
    let (mut group, mut is_heading) = (String::new(), false);
    let (mut item, mut taken_until, mut items, mut ticked) = (0..0, 0, 0, 0);
    let mut seen = HashMap::<_, usize>::new();
    for (event, span) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
        match event {
            _ if parcel.drafts.len() > MAX_DRAFTS => break,
            _ if span.start < taken_until => {}
            Event::Start(Tag::Heading { .. }) => (group, is_heading) = (String::new(), true),
            Event::End(TagEnd::Heading(_)) => is_heading = false,
            Event::Text(words) | Event::Code(words) if is_heading => {
                group = text::clip(&(group + &words), 60);
            }
            Event::Start(Tag::Item) => (item, items) = (span, items + 1),
            Event::TaskListMarker(is_ticked) => {
                let content = text[span.end..item.end].trim();
                let first = text::one_line(content.lines().next().unwrap_or_default(), 200);
                // Ticked ones count too, so that ticking a box does not make its twin new.
                let nth = seen.entry((group.clone(), first.clone())).or_default();
                *nth += 1;
                if is_ticked {
                    ticked += 1;
                } else if !first.is_empty() {
                    let label = format!("`{}`", text::clip(&first, 50));
                    let identity = [group.as_str(), &first, &nth.to_string()];
                    let mut draft = Draft::new(label, &identity, &unindented(content));
                    if !group.is_empty() {
                        draft.set("group", &group);
                    }
                    parcel.drafts.push(draft);
                    taken_until = item.end;
                }
            }
            _ => {}
        }
    }
    let plain = items - ticked - parcel.drafts.len();
    if ticked + parcel.drafts.len() == 0 {
        return Err("it has no checklist; each task is a line such as `- [ ] Add a page`".into());
    }
    parcel
        .notes
        .extend((ticked > 0).then(|| format!("left out: {}", count(ticked, "ticked item"))));
    parcel.notes.extend(
        (plain > 0).then(|| format!("left out: {} with no box or no text", count(plain, "item"))),
    );
    Ok(parcel)
}

/// An item's lines after the first are indented to stay in the list.
fn unindented(content: &str) -> String {
    let Some((first, rest)) = content.split_once('\n') else { return content.into() };
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = rest.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let rest = rest.lines().map(|line| &line[least.min(indent(line))..]);
    [first].into_iter().chain(rest).collect::<Vec<_>>().join("\n")
}
