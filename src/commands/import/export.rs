//! A task as a `.claudeq` bundle, with nothing of this machine in it.

use std::path::{Path, PathBuf};

use crate::domain::checks;
use crate::domain::config::Config;
use crate::domain::import::bundle::{self, Export};
use crate::domain::task::{Task, TaskKind};
use crate::error::{Context, Error, Result};
use crate::queue::secrets;
use crate::system::store::{Home, QueueFile, files};
use crate::system::{archive, host};

pub struct Exported {
    pub file_name: String,
    pub bytes: Vec<u8>,
    /// What stays behind.
    pub notes: Vec<String>,
}

pub fn export(home: &Home, config: &Config, file: &QueueFile) -> Result<Exported> {
    let resolved = file.text().and_then(|text| config.resolve(Task::parse(&text)?));
    let resolved = &resolved.context(|| &file.id)?;
    let (keys, settings) = (&resolved.task.keys, &resolved.settings);
    let own = [&resolved.repository, &keys.dir].into_iter().flatten();
    let own = own.flat_map(|path| [(files::expand(path), "."), (path.into(), ".")]);
    let mut paths: Vec<(String, &str)> = own
        .chain([(home.root().to_owned(), "$CQ_HOME"), (files::expand("~"), "~")])
        .filter(|(path, _)| path.components().count() > 1)
        .map(|(path, instead)| (path.to_string_lossy().trim_end_matches('/').to_owned(), instead))
        .collect();
    paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
    let secrets = secrets::known(config, settings);
    let scrub = |text: &str| {
        let text = checks::mask(&secrets.redact(text));
        paths.iter().fold(text, |text, (path, instead)| replace_path(&text, path, instead))
    };
    let provider =
        config.providers.get(&settings.provider).filter(|_| keys.kind != TaskKind::Script);
    let export = Export {
        resolved,
        provider: provider.map(|provider| provider.kind),
        at: keys.at.as_ref().map(|at| at.instant(host::zone())),
        now: chrono::Utc::now(),
        scrub: &scrub,
    };
    Ok(Exported {
        file_name: format!("{}.{}", export.name(), bundle::EXTENSION),
        bytes: archive::zip(&export.files())?,
        notes: export.notes(),
    })
}

/// Only where `path` is the start of a path: `/root` is not in `src/root.rs`.
fn replace_path(text: &str, path: &str, instead: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let (mut out, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(path) {
        if !text[..at].ends_with(is_name) && !text[at + path.len()..].starts_with(is_name) {
            out.extend([&text[copied..at], instead]);
            copied = at + path.len();
        }
    }
    out + &text[copied..]
}

impl Exported {
    /// Writes to `out`, or into it if it is a folder, and never over a file.
    pub fn save(&self, out: &Path) -> Result<PathBuf> {
        let path = if out.is_dir() { out.join(&self.file_name) } else { out.to_owned() };
        let path = std::path::absolute(path)?;
        if !files::create(&path, &self.bytes)? {
            return Err(Error::usage(format!("{} already exists", path.display()))
                .hint("remove it, or choose another --out"));
        }
        Ok(path)
    }
}
