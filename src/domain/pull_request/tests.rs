use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::*;
use crate::domain::task::{State, TaskId};
use crate::domain::view::Item;

fn body(words: &str) -> String {
    let (id, resolved) = (TaskId::new("a").unwrap(), Err(String::new().into()));
    let item = Item { id, state: State::Done, resolved, history: Default::default() };
    let mut task = TaskView::new(&item, None, Default::default(), chrono_tz::UTC);
    (task.summary, task.reason) = (Some(words.into()), Some(words.into()));
    let redact = &|text: &str| text.to_owned();
    Description {
        task: &task,
        text: words,
        closes: None,
        head: &CommitId::new("abc"),
        parents: &[],
        redact,
    }
    .body()
}

#[test]
fn closing_keywords_close_nothing() {
    for (text, expected) in [
        ("Fixes #12, closed: #3", "Fixes issue #12, closed issue #3"),
        ("RESOLVES\nann/shop#4", "RESOLVES issue ann/shop#4"),
        ("fix GH-5", "fix issue GH-5"),
        ("close https://x.test/a/b/issues/6", "close issue https://x.test/a/b/issues/6"),
        ("prefix #7, fixed the #8 bug", "prefix #7, fixed the #8 bug"),
    ] {
        assert_eq!(without_closing_keywords(text), expected);
    }
}

#[test]
fn a_body_fits_and_knows_when_it_was_edited() {
    for filler in ["`", "夜 ", "fix #1 "] {
        assert!(body(&filler.repeat(20_000)).chars().count() < 65_536);
    }
    let written = body("Did it");
    assert!(is_unedited(&written));
    assert!(!is_unedited(&written.replace("Did", "Tried")) && !is_unedited(&(written + "\nMore")));
}

proptest::proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn an_agents_words_stay_in_code_blocks(words in "(@x|`|```|~~~|\n|\r|    |<!--|# ){1,20}") {
        let (page, mut is_code) = (body(&words), false);
        for event in Parser::new(&page) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => is_code = true,
                Event::End(TagEnd::CodeBlock) => is_code = false,
                Event::Text(text) | Event::Html(text) => {
                    proptest::prop_assert!(is_code || !text.contains('@'), "{page}");
                }
                _ => {}
            }
        }
    }
}
