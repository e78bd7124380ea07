//! Editing text in the user's editor. A refused edit changes nothing and is never thrown away.

use std::process::Command;

use super::output;
use crate::domain::text;
use crate::error::{Error, Result};
use crate::system::process;
use crate::system::store::{Home, files};

/// Opens `original` as a file called `name`, and gives the result to `save`. If that refuses,
/// the draft is kept, and the next edit of the same original carries on from it.
pub fn edit<T>(
    home: &Home,
    name: &str,
    original: &str,
    save: impl Fn(&str) -> Result<T>,
) -> Result<T> {
    let folder = home.state("edits").join(text::digest([name, original]));
    let draft = folder.join(name);
    if !files::create(&draft, original.as_bytes())? {
        output::progress("Carrying on from your last, unsaved edit.");
    }
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    if named.is_none() && !output::is_interactive() {
        files::remove(&folder)?;
        return Err(Error::usage("there is no terminal to edit in")
            .hint("set EDITOR, or use the command's flags"));
    }
    let editor = named.unwrap_or_else(|| "vi".into());
    loop {
        // As in git, the variable is a shell command, so it may carry arguments.
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(format!("{editor} \"$1\"")).arg("editor").arg(&draft);
        let saved = match process::interactive(&mut command)? {
            Some(0) => files::read_text(&draft).and_then(|text| save(&text.unwrap_or_default())),
            _ => Err(Error::usage(format!("the editor, `{editor}`, failed"))),
        };
        let error = match saved {
            Ok(saved) => return files::remove(&folder).map(|()| saved),
            Err(error) => error,
        };
        if output::is_interactive()
            && output::confirm(&format!("{}\nEdit it again?", text::plain(&error.message)))?
        {
            continue;
        }
        return Err(error.hint(format!(
            "nothing was changed; your edit is kept in {}, and the same command reopens it",
            draft.display()
        )));
    }
}
