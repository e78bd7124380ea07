//! git's settings as git itself reads them, with every include and condition applied.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::Repo;
use super::program::{Git, lossy, path_of};
use crate::domain::reach::git_settings::GitSetting;
use crate::error::Result;
use crate::system::process::Input;
use crate::system::store::files::{self, Stamp};

#[derive(Default)]
pub struct GitSettings {
    pub all: Vec<GitSetting>,
    /// Those that are neither the system's nor the repository's.
    pub users: Vec<GitSetting>,
    /// What git must be able to read to work in the repository.
    pub needed_files: Vec<PathBuf>,
    sources: BTreeMap<PathBuf, Option<Stamp>>,
}

/// The settings in `dir`, which need not be in a repository. git is asked again only once a file
/// that they come from has changed.
pub fn settings_in(dir: &Path) -> Result<Arc<GitSettings>> {
    static KNOWN: Mutex<BTreeMap<PathBuf, Arc<GitSettings>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let holds = |it: &&Arc<GitSettings>| {
        it.sources.iter().all(|(path, stamp)| files::stamp(path) == *stamp)
    };
    if known.get(dir).filter(holds).is_none() {
        known.insert(dir.to_owned(), Arc::new(read(dir)?));
    }
    Ok(Arc::clone(&known[dir]))
}

fn read(dir: &Path) -> Result<GitSettings> {
    let mut settings = GitSettings::default();
    let mut sources = vec![files::expand("~/.gitconfig"), files::expand("~/.config/git/config")];
    // A repository that cq may not open is none to a run either.
    let repo = Repo::containing(dir).unwrap_or_default();
    if let Some(repo) = &repo {
        let objects = repo.common_dir().join("objects");
        let alternates = files::read_text(&objects.join("info/alternates"))?.unwrap_or_default();
        settings.needed_files.extend(alternates.lines().map(|line| objects.join(line)));
        settings.needed_files.push(repo.common_dir().to_owned());
        settings.needed_files.extend(Some(repo.root().join(".git")).filter(|link| link.is_file()));
    }
    sources.extend(repo.is_none().then(|| dir.join(".git")));
    let git = repo.as_ref().map_or_else(|| Git::in_dir("/".as_ref()), Repo::git);
    let listed =
        git.args(["config", "--list", "-z", "--show-scope", "--show-origin"]).run()?.stdout;
    let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
    for [scope, origin, setting] in fields.as_chunks().0 {
        let (setting, file) = (lossy(setting), origin.strip_prefix(b"file:").map(path_of));
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
        settings.all.push((key.into(), value.into()));
        sources.extend(file.map(Into::into));
        match *scope {
            b"global" | b"command" => settings.users.push((key.into(), value.into())),
            b"local" | b"worktree" => settings.needed_files.extend(file.map(Into::into)),
            _ => {}
        }
    }
    settings.needed_files.dedup();
    settings.sources =
        sources.into_iter().map(|path| (path.clone(), files::stamp(&path))).collect();
    Ok(settings)
}

/// What the user's credential helpers say to `question`; nothing if they have no login for it.
pub fn login(dir: &Path, question: &[u8]) -> Result<String> {
    let git = Git::in_dir(dir).args(["credential", "fill"]).input(Input::Bytes(question));
    Ok(git.timeout(Duration::from_secs(60)).output()?.text())
}
