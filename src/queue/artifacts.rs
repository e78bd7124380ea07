//! Files kept for the user. Each is `artifacts/<id>/<name>`, and exists once `<id>.json` does.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::domain::task::TaskId;
use crate::domain::{Time, text};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::system::store::{Home, cache, durable, files};

pub const MAX_BYTES: u64 = 100 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Artifact {
    pub id: String,
    #[serde(flatten)]
    pub label: Label,
    pub task: Option<TaskId>,
    pub bytes: u64,
    /// Guessed from the name. The content is an agent's, so a page must not trust it.
    pub media_type: String,
    pub published_at: Time,
    #[serde(skip_deserializing)]
    pub path: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// The file's name, without any folder.
    pub name: String,
    pub title: String,
    pub description: String,
}

impl Artifact {
    /// Whether the desktop would show it. It runs some other files when asked to open them.
    pub fn is_document(&self) -> bool {
        const TEXTS: [&str; 6] = ["html", "markdown", "plain", "csv", "pdf", "json"];
        let (kind, format) = self.media_type.split_once('/').unwrap_or_default();
        matches!(kind, "image" | "audio" | "video")
            || TEXTS.contains(&format.trim_start_matches("x-"))
    }
}

impl Label {
    /// Plain text of bounded length, whoever wrote it. The title defaults to the file's name.
    pub fn new(file: &Path, title: &str, description: &str) -> Self {
        let name = text::one_line(&file.file_name().unwrap_or_default().to_string_lossy(), 1000);
        let name = text::tail(&name, 200).trim_start_matches('.');
        let name = if name.is_empty() { "file" } else { name };
        Self {
            name: name.into(),
            title: text::one_line(if title.trim().is_empty() { name } else { title }, 150),
            description: text::plain(&text::clip(description, 2000)).trim().into(),
        }
    }
}

/// Opens a file that is to be published, refusing what is too large or would never end.
pub fn source(path: &Path) -> Result<File> {
    let refuse = |why: String| Error::usage(format!("cannot publish {}: {why}", path.display()));
    let found = path.metadata().map_err(|error| refuse(error.to_string()))?;
    if !found.is_file() {
        return Err(refuse("it is not a file".into()).hint("put a folder in an archive first"));
    }
    if found.len() > MAX_BYTES {
        return Err(refuse(format!("it is over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    File::open(path).map_err(|error| refuse(error.to_string()))
}

/// Keeps a copy of `content`. Within one `occasion`, the same name and title replace the last.
pub fn publish(
    home: &Home,
    content: File,
    label: &Label,
    task: Option<&TaskId>,
    occasion: &str,
) -> Result<Artifact> {
    let label = Label::new(Path::new(&label.name), &label.title, &label.description);
    let slug = slug::slugify(&label.title);
    let digest = text::digest([occasion, &label.name, &label.title]);
    let id = format!("{}-{}", slug[..slug.len().min(32)].trim_end_matches('-'), &digest[..8]);
    let id = id.trim_start_matches('-').to_owned();
    let path = home.artifacts().join(&id).join(&label.name);
    let artifact = Artifact {
        bytes: files::save_from(&path, content.take(MAX_BYTES))?,
        media_type: mime_guess::from_path(&path).first_or_octet_stream().to_string(),
        task: task.cloned(),
        published_at: Utc::now(),
        id,
        label,
        path,
    };
    durable::write(&record(home, &artifact.id), &artifact).map(|()| artifact)
}

fn record(home: &Home, id: &str) -> PathBuf {
    home.artifacts().join(format!("{id}.json"))
}

/// Newest first. One whose file the user has deleted is gone.
pub fn list(home: &Home) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for name in files::names(&home.artifacts())? {
        let Some(id) = name.strip_suffix(".json").filter(|id| !id.starts_with('.')) else {
            continue;
        };
        let Some(stored) = cache::read::<Artifact>(&record(home, id))? else { continue };
        let path = home.artifacts().join(id).join(&stored.label.name);
        artifacts.extend(path.is_file().then(|| Artifact { id: id.into(), path, ..stored }));
    }
    artifacts.sort_by(|a, b| (b.published_at, &a.id).cmp(&(a.published_at, &b.id)));
    Ok(artifacts)
}

/// By its id, or an unambiguous start of it. Its file is [`Artifact::path`].
pub fn find(home: &Home, name: &str) -> Result<Artifact> {
    let mut found = list(home)?;
    found.retain(|artifact| !name.is_empty() && artifact.id.starts_with(name));
    let exact = found.iter().position(|artifact| artifact.id == name);
    let name = text::one_line(name, 100);
    let error = match (exact, found.len()) {
        (Some(at), _) => return Ok(found.swap_remove(at)),
        (None, 1) => return Ok(found.swap_remove(0)),
        (None, 0) => Error::new(ErrorKind::NotFound, format!("no artifact is called `{name}`")),
        (None, n) => Error::usage(format!("`{name}` could mean any of {n} artifacts")),
    };
    Err(error.hint("cq artifacts"))
}

pub fn delete(home: &Home, artifact: &Artifact) -> Result<()> {
    files::remove(&home.artifacts().join(&artifact.id))
        .and_then(|()| files::remove(&record(home, &artifact.id)))
        .context(|| format!("cannot delete {}", artifact.id))
}
