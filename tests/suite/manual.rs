//! The docs are true: their examples parse, their links lead somewhere, and the reference is whole.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use cq::cli::Cli;
use cq::domain::config::{Config, Night, ProjectKeys, Schedule};
use cq::domain::provider::Provider;
use cq::domain::schedule::Reason;
use cq::domain::settings::{Entry, Settings, Table};
use cq::domain::task::{Task, TaskKeys};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::layers::files_under;
use crate::world::{Output, World, assert_has, read};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn pages() -> Vec<PathBuf> {
    files_under(&path("docs"), "md").into_iter().chain([path("README.md")]).collect()
}

/// Every fenced block in `language`, with its page.
fn examples(language: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for page in pages() {
        let text = read(&page);
        let events: Vec<Event<'_>> =
            pulldown_cmark::TextMergeStream::new(Parser::new(&text)).collect();
        for pair in events.windows(2) {
            if let [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(named))), Event::Text(code)] =
                pair
            {
                found.extend((**named == *language).then(|| (page.clone(), code.to_string())));
            }
        }
    }
    assert!(!found.is_empty(), "no example is in {language}");
    found
}

#[test]
fn every_config_and_task_example_parses() {
    for (page, example) in examples("toml") {
        assert_eq!(Config::parse(&example).err(), None, "{}:\n{example}", page.display());
    }
    for (page, example) in examples("markdown") {
        assert_eq!(Task::parse(&example).err(), None, "{}:\n{example}", page.display());
    }
}

#[track_caller]
fn assert_parses(line: &str) {
    let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
    let words = words.iter().take_while(|word| !word.starts_with(['|', '>', '<', '&', ';']));
    let parsed = Cli::command().try_get_matches_from(words.map(|word| word.trim_end_matches(';')));
    assert_eq!(parsed.err().map(|error| error.to_string()), None, "{line}");
}

#[test]
fn every_command_in_the_docs_parses() {
    for (_, example) in examples("sh") {
        example
            .replace("\\\n", " ")
            .lines()
            .filter(|line| line.starts_with("cq "))
            .for_each(assert_parses);
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert_has(&help, &format!("cq {}", command.get_name()));
        for line in help.lines().map(str::trim).filter(|line| line.starts_with("cq ")) {
            assert_parses(line.split("  ").next().unwrap());
        }
    }
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        for event in Parser::new(&read(&page)) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                let file = page.with_file_name(dest_url.split('#').next().unwrap());
                assert!(
                    dest_url.contains("://") || file.exists(),
                    "{}: {dest_url}",
                    page.display()
                );
            }
        }
    }
}

/// Each key has a row in the section, and a default that is written as code is the real one.
#[track_caller]
fn assert_documented<T: Table + PartialEq + std::fmt::Debug>(page: &str, heading: &str) {
    let text = read(&path(page));
    let section = text.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let table = section.split("\n\n").find(|block| block.starts_with("| Key")).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().skip(2).map(|row| row.split('|').skip(1).map(str::trim).collect()).collect();
    let (mut listed, mut keys): (Vec<&str>, _) =
        (rows.iter().map(|row| row[0].trim_matches('`')).collect(), T::KEYS.to_vec());
    listed.sort_unstable();
    keys.sort_unstable();
    assert_eq!(listed, keys);
    for row in rows.iter().filter(|row| table.contains("| Default") && row[1].starts_with('`')) {
        let stated = Entry::text(row[0].trim_matches('`'), row[1].trim_matches('`'));
        assert_eq!(T::from_entries(&[stated]), Ok(T::default()), "{row:?}");
    }
}

#[test]
fn the_reference_has_every_key_and_its_default() {
    assert_documented::<Settings>("docs/settings.md", "For tasks");
    assert_documented::<ProjectKeys>("docs/settings.md", "`[projects");
    assert_documented::<Night>("docs/settings.md", "`[night");
    assert_documented::<Provider>("docs/settings.md", "`[providers");
    assert_documented::<Schedule>("docs/settings.md", "`[schedule");
    assert_documented::<TaskKeys>("docs/tasks.md", "Keys");
    Reason::ALL
        .iter()
        .for_each(|reason| assert_has(&read(&path("docs/tasks.md")), &format!("`{reason}`")));
    let world = World::new();
    for field in world.json(&["add", "Task"]).as_object().unwrap().keys() {
        assert_has(&read(&path("docs/files.md")), &format!("`{field}`"));
    }
}

#[test]
fn shells_complete_task_ids_and_man_pages_are_written() {
    let world = World::new();
    ["Add a cart", "Fix the login"].iter().for_each(|task| drop(world.cq(&["add", task]).exits(0)));
    assert_has(&world.cq(&["completions", "bash"]).exits(0).stdout, "CQ_COMPLETE");
    let offered =
        Output::of(world.cq_command(&["--", "cq", "show", "002"]).env("CQ_COMPLETE", "fish"))
            .exits(0);
    assert_eq!(offered.stdout, "002-fix-the-login\ttodo\n");

    world.cq(&["man", world.root.join("man").to_str().unwrap()]).exits(0);
    assert_has(&read(&world.root.join("man/cq-night.1")), "Work through the queue");
}
