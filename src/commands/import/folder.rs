//! Telling whose folder it is, and reading its files.

use std::fs;
use std::path::Path;

use crate::domain::import::{File, MAX_DRAFTS, Parcel, auto_claude, claude_utils};
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::store::files;

pub fn read(root: &Path) -> Result<Parcel> {
    let has = |name: &&str| root.join(name).exists();
    let mut notes = Vec::new();
    let (mut parcel, left) = if has(&"queue") || has(&auto_claude::CONFIG) {
        let config = Some(auto_claude::CONFIG).filter(has);
        let config = config.map(|name| text_of(&root.join(name)).context(|| name)).transpose()?;
        let tasks = markdown(root, &auto_claude::UNFINISHED, &mut notes)?;
        (auto_claude::read(&config.unwrap_or_default(), &tasks), auto_claude::LEFT.as_slice())
    } else if claude_utils::UNFINISHED.iter().chain([&claude_utils::PROJECTS]).any(has) {
        let projects = markdown(root, &[claude_utils::PROJECTS], &mut notes)?;
        let tasks = markdown(root, &claude_utils::UNFINISHED, &mut notes)?;
        (claude_utils::read(&projects, &tasks), claude_utils::LEFT.as_slice())
    } else {
        return Err(Error::usage("it has neither auto-claude's queue/ nor claude-utils' inbox/")
            .hint("for claude-utils, give the folder of its tasks: cq import ~/tasks"));
    };
    for folder in left {
        let count = visible_files(&root.join(folder))?.len();
        let note = || format!("left out: {} in {folder}/", text::count(count, "file"));
        notes.extend((count > 0).then(note));
    }
    parcel.notes.extend(notes);
    Ok(parcel)
}

fn visible_files(folder: &Path) -> Result<Vec<String>> {
    let mut names = if folder.is_dir() { files::names(folder)? } else { Vec::new() };
    names.retain(|name| !name.starts_with('.') && !folder.join(name).is_dir());
    alphanumeric_sort::sort_str_slice(&mut names);
    Ok(names)
}

fn markdown(root: &Path, folders: &[&'static str], notes: &mut Vec<String>) -> Result<Vec<File>> {
    let mut found = Vec::new();
    for folder in folders {
        for name in visible_files(&root.join(folder))? {
            let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
            let text = match extension.to_lowercase().as_str() {
                "md" | "markdown" | "txt" if !stem.eq_ignore_ascii_case("readme") => {
                    text_of(&root.join(folder).join(&name))
                }
                _ => Err(Error::usage("it is no task")),
            };
            match text {
                Ok(text) => found.push(File { folder, stem: stem.into(), text }),
                Err(why) => notes.push(format!("{folder}/{name}: not imported: {why}")),
            }
            if found.len() > MAX_DRAFTS {
                return Err(Error::usage(format!("it is over the limit of {MAX_DRAFTS} tasks")));
            }
        }
    }
    Ok(found)
}

/// A link could bring any of the user's files into a prompt, and a pipe would never end.
fn text_of(path: &Path) -> Result<String> {
    if !path.symlink_metadata()?.is_file() {
        return Err(Error::usage("it is not a plain file"));
    }
    files::read_task(fs::File::open(path)?)
}
