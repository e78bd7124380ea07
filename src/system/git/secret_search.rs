//! Looking for secrets in commits: their values in what a change adds, and their names in tests.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::Repo;
use super::program::lossy;
use super::trees::{Entry, SUBMODULE};
use crate::domain::history::History;
use crate::domain::object_id::{CommitId, TreeIsh};
use crate::domain::secrets::Secrets;
use crate::error::Result;
use crate::system::process::Input;

const MOST_SEARCHED: usize = 256 << 20;
/// A longer line is not looked for again.
const LONGEST_LINE: usize = 4096;

/// The first in its file.
pub struct AddedSecret {
    pub path: String,
    pub line: usize,
}

impl Repo {
    /// A value that `from` holds anywhere is no secret of the change's, such as a test's password.
    pub fn added_secrets(
        &self,
        from: &CommitId,
        to: &impl TreeIsh,
        secrets: &Secrets,
    ) -> Result<Vec<AddedSecret>> {
        let (mut added, mut in_base) = (Vec::new(), Vec::<(Vec<u8>, bool)>::new());
        if secrets.is_empty() {
            return Ok(added);
        }
        for file in self.changed_files(from, to)? {
            let Some(Entry { id, .. }) = file.new.filter(|entry| entry.mode != SUBMODULE) else {
                continue;
            };
            let Some(blob) = self.blob(id, MOST_SEARCHED)? else { continue };
            let content = blob.content();
            for range in secrets.find(content) {
                let secret = &content[range.clone()];
                if !in_base.iter().any(|(known, _)| known == secret) {
                    in_base.push((secret.into(), self.holds_text(from, secret)?));
                }
                if in_base.contains(&(secret.into(), false)) {
                    let line = content[..range.start].split(|byte| *byte == b'\n').count();
                    added.push(AddedSecret { path: lossy(&file.path), line });
                    break;
                }
            }
        }
        Ok(added)
    }

    /// The lines that the task's verdicts have flagged as secrets. They stay secrets for a later
    /// cq, which may lack the variable that told the first one so.
    pub fn flagged_lines(&self, history: &History) -> Result<Secrets> {
        let flagged = Secrets::default();
        for (commit, path, line) in
            history.secret_lines.iter().filter(|(commit, ..)| self.has_commit(commit))
        {
            let text = self.read(commit, path)?.unwrap_or_default();
            let line =
                text.lines().nth(line.saturating_sub(1)).filter(|line| line.len() <= LONGEST_LINE);
            flagged.learn(&Vec::from_iter(line.map(str::to_owned)));
        }
        Ok(flagged)
    }

    /// Those of `words` that stand in a file of `commit` whose path is like a test's.
    pub fn words_in_tests(&self, commit: &CommitId, words: &[String]) -> Result<BTreeSet<String>> {
        // A night's tasks mostly start from one commit.
        type Question = (CommitId, Vec<String>);
        static LAST: Mutex<Option<(Question, BTreeSet<String>)>> = Mutex::new(None);
        let (mut last, question) =
            (LAST.lock().unwrap_or_else(PoisonError::into_inner), (commit.clone(), words.to_vec()));
        match &*last {
            _ if words.is_empty() => return Ok(BTreeSet::new()),
            Some((asked, found)) if *asked == question => return Ok(found.clone()),
            Some(_) | None => {}
        }
        let grep = self.git().args([
            "grep",
            "-I",
            "-h",
            "-o",
            "-w",
            "-F",
            "--no-color",
            "--no-line-number",
            "--no-column",
        ]);
        let grep = grep.args(words.iter().flat_map(|word| ["-e", word])).args([&**commit, "--"]);
        let paths = [":(icase)*test*", ":(icase)*spec*", ":(exclude).*", ":(exclude)*.md"];
        let found = grep.args(paths).output()?.text().lines().map(Into::into).collect();
        Ok(last.insert((question, found)).1.clone())
    }

    fn holds_text(&self, commit: &CommitId, text: &[u8]) -> Result<bool> {
        // git would look for each line by itself, and a key's first line is in every key.
        let longest =
            text.split(|byte| *byte == b'\n').max_by_key(|line| line.len()).unwrap_or(text);
        let grep = self.git().args([
            "grep",
            "--quiet",
            "--fixed-strings",
            "--no-textconv",
            "-f",
            "-",
            commit,
        ]);
        Ok(grep.input(Input::Bytes(longest)).output()?.code == Some(0))
    }
}
