//! Submodules in a slot. `git submodule update` would write the user's config, follow a URL that a
//! run edited and obey the repository that a run left there. So each gets a git folder of cq's own,
//! which borrows the objects of the user's copy and fetches only from a URL that the user has.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::Files;
use super::program::{assignment, fields, lossy, path_of};
use super::remote::online;
use super::snapshot::Remarks;
use super::trees::SUBMODULE;
use super::{Keep, Repo, disk};
use crate::domain::object_id::CommitId;
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::store::run_files;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The user's own counterpart of a folder that cq fills.
#[derive(Clone)]
pub(super) struct Source {
    /// Their checkout, which for a submodule may be empty or absent.
    dir: PathBuf,
    /// Where edits that cannot be committed are saved.
    rescued: PathBuf,
    origin: SubmoduleSource,
}

#[derive(Clone)]
enum SubmoduleSource {
    /// Runs write its commits, so the `.gitmodules` in them is not to be trusted.
    Project,
    /// Its commits come from this URL, or from the user's copy.
    Submodule(Option<String>),
}

impl Source {
    pub fn of(repo: &Repo) -> Self {
        let rescued = repo.common_dir().join("cq-rescued");
        Self { dir: repo.root().into(), rescued, origin: SubmoduleSource::Project }
    }

    pub fn open(&self) -> Result<Repo> {
        Repo::open(&self.dir)
    }
}

pub(super) struct Submodule {
    path: Vec<u8>,
    commit: String,
    pub files: Files,
}

impl Files {
    pub fn submodules(&self, repo: &Repo, commit: &str) -> Result<Vec<Submodule>> {
        // Without the file there is nothing to fill, and no need to read every tree.
        let tree = repo.tree_id(commit)?;
        if repo.entry(tree, b".gitmodules")?.is_none() && !self.git_dir.join("modules").exists() {
            return Ok(Vec::new());
        }
        let links = repo.select(tree, |entry| entry.filemode() == SUBMODULE)?;
        Ok(links.into_iter().map(|(path, it)| self.submodule(path, it.id.to_string())).collect())
    }

    fn submodule(&self, path: Vec<u8>, commit: String) -> Submodule {
        let git_dir = self.git_dir.join("modules").join(text::digest([&path]));
        let dir = self.source.dir.join(path_of(&path));
        let files = Self {
            dir: self.dir.join(path_of(&path)),
            state: git_dir.clone(),
            git_dir,
            source: Source { dir, origin: SubmoduleSource::Submodule(None), ..self.source.clone() },
            settings: Vec::new(),
            lock: self.lock.clone(),
        };
        Submodule { path, commit, files }
    }

    pub fn fill_submodules(&self, repo: &Repo, commit: &str, keep: &Keep) -> Result<()> {
        let links = repo.select(repo.tree_id(commit)?, |entry| entry.filemode() == SUBMODULE)?;
        if links.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(self.git_dir.join("modules"))?;
        let mut urls = self.trusted_urls(repo, commit)?;
        for (path, entry) in links {
            let mut submodule = self.submodule(path, entry.id.to_string());
            let name = submodule.name();
            submodule.files.source.origin = SubmoduleSource::Submodule(urls.remove(&name));
            submodule.fill(repo, keep).context(|| format!("submodule `{name}`"))?;
        }
        Ok(())
    }

    /// The URL for each submodule's path.
    fn trusted_urls(&self, repo: &Repo, commit: &str) -> Result<BTreeMap<String, String>> {
        let users = self.source.open().ok();
        let (commits, parent_url) = match (&self.source.origin, &users) {
            (SubmoduleSource::Submodule(url), _) => (vec![CommitId::new(commit)], url.clone()),
            (SubmoduleSource::Project, Some(users)) => {
                let remote = users.remote_for("HEAD")?.map(|remote| remote.url);
                (users.trusted_commits()?, remote.or(Some(users.root().to_string_lossy().into())))
            }
            (SubmoduleSource::Project, None) => (Vec::new(), None),
        };
        let mut urls = BTreeMap::new();
        for commit in commits {
            let blob = format!("--blob={commit}:.gitmodules");
            // A commit without the file lists nothing.
            let listed = repo.git().args(["config", "-z", "--list", &blob]).output()?.stdout;
            let settings: Vec<String> = fields(&listed).map(lossy).collect();
            let settings: BTreeMap<_, _> =
                settings.iter().filter_map(|it| it.split_once('\n')).collect();
            for (key, path) in &settings {
                let Some(section) = key.strip_suffix(".path") else { continue };
                let setting = |name: &str| {
                    let key = format!("{section}.{name}");
                    let own = users.as_ref().map(|it| it.setting(&key)).transpose()?.flatten();
                    Ok::<_, Error>(own.or(settings.get(&*key).map(|it| it.to_string())))
                };
                if setting("update")?.as_deref() != Some("none")
                    && let Some(url) = setting("url")?
                {
                    let url = resolve(&url, parent_url.as_deref().unwrap_or_default());
                    urls.entry(path.trim_end_matches('/').to_owned()).or_insert(url);
                }
            }
        }
        Ok(urls)
    }

    pub fn snapshot_submodules(
        &self,
        repo: &Repo,
        commit: &str,
        leave_out: &Keep,
        remarks: &mut Remarks,
    ) -> Result<()> {
        for submodule in self.submodules(repo, commit)? {
            let dir = &submodule.files.dir;
            // One that was removed or replaced by a link has been staged as that.
            if !dir.canonicalize().is_ok_and(|real| real == *dir && real.is_dir())
                || run_files::children(dir)?.is_empty()
            {
                continue;
            }
            let name = text::code(&submodule.name());
            let Some(inner) = submodule.filled()? else {
                remarks.incomplete = true;
                let files = submodule.rescue_files()?;
                remarks.notes.push(format!(
                    "files written in the empty submodule {name} cannot be committed; they are in {files}"
                ));
                continue;
            };
            let edited = submodule.files.snapshot(&inner, &submodule.narrow(leave_out))?;
            remarks.incomplete |= edited.remarks.incomplete;
            remarks
                .notes
                .extend(edited.remarks.notes.iter().map(|note| format!("in {name}, {note}")));
            let pinned = submodule.published_head(&inner)?.unwrap_or(submodule.commit.clone());
            let entry = [format!("160000,{pinned},").as_bytes(), &submodule.path].concat();
            self.git()
                .args(["update-index", "--add", "--cacheinfo"])
                .args([path_of(&entry)])
                .run()?;
            if edited.tree != inner.tree_of(&CommitId::new(&pinned))? {
                let patch = submodule.rescue_path(&format!("{}.patch", edited.tree))?;
                inner.write_patch(&pinned, &edited.tree, "--binary", &patch)?;
                disk::flush(std::slice::from_ref(&patch))?;
                let patch = text::code(&patch.to_string_lossy());
                remarks.incomplete = true;
                remarks.notes.push(format!(
                    "edits in the submodule {name} cannot be committed here; they are saved in {patch}"
                ));
            }
        }
        Ok(())
    }
}

impl Submodule {
    pub fn name(&self) -> String {
        lossy(&self.path)
    }

    /// Its repository, if its files are checked out.
    pub fn filled(&self) -> Result<Option<Repo>> {
        let is_filled = self.files.commit()?.is_some() && disk::is_folder(&self.files.dir);
        is_filled.then(|| Repo::open_git_dir(&self.files.git_dir)).transpose()
    }

    fn narrow(&self, keep: &Keep) -> Keep {
        let folder = format!("{}/", self.name());
        let paths = keep.paths.iter().filter_map(|path| path.strip_prefix(&folder));
        let paths = paths.filter(|path| !path.is_empty()).map(Into::into).collect();
        Keep { patterns: keep.patterns.clone(), paths }
    }

    fn fill(&mut self, parent: &Repo, keep: &Keep) -> Result<()> {
        let users = self.files.source.open().ok();
        let url = match &self.files.source.origin {
            SubmoduleSource::Submodule(url) => url.clone(),
            SubmoduleSource::Project => None,
        };
        // git-lfs needs to know where its objects are.
        self.files.settings.extend(url.iter().map(|url| assignment("remote.origin.url", url)));
        let storage = users.iter().map(|it| assignment("lfs.storage", it.common_dir().join("lfs")));
        self.files.settings.extend(storage);
        match self.obtain(parent, users.as_ref(), url.as_deref()) {
            Ok(repo) => self.files.reset(&repo, &self.commit, &self.narrow(keep)),
            Err(error) if users.is_some() => Err(error),
            // The user works without it too.
            Err(error) => {
                tracing::warn!(%error, submodule = self.name(), "left empty");
                self.files.forget_commit()?;
                run_files::remove(&self.files.dir)?;
                Ok(fs::create_dir_all(&self.files.dir)?)
            }
        }
    }

    /// Its repository, holding the commit.
    fn obtain(&self, parent: &Repo, users: Option<&Repo>, url: Option<&str>) -> Result<Repo> {
        let Files { git_dir, .. } = &self.files;
        let no_source = || Error::failed(format!("no source has its commit {}", self.commit));
        if users.is_none() && url.is_none() {
            return Err(no_source());
        }
        self.files.mend()?;
        if Repo::open_git_dir(git_dir).is_err() {
            run_files::remove(git_dir)?;
            let format = format!("--object-format={}", parent.raw.object_format().str());
            self.files.git().args(["init", "--quiet", "--template=", &format]).run()?;
        }
        if let Some(users) = users {
            let objects = users.common_dir().join("objects");
            run_files::ensure(
                &git_dir.join("objects/info/alternates"),
                objects.as_os_str().as_bytes(),
            )?;
            super::record::share_keys(users.common_dir(), git_dir)?;
        }
        let repo = Repo::open_git_dir(git_dir)?;
        let id = repo.id(&self.commit)?;
        // How to reach a server may be set for this project alone.
        let mut access = Vec::new();
        for key in ["protocol.file.allow", "core.sshCommand"] {
            access.extend(parent.setting(key)?.map(|value| assignment(key, value)));
        }
        let mut fetched = Ok(());
        // A pinned commit need not be on a branch, and not every server gives one out by its id.
        for wanted in ["+refs/heads/*:refs/remotes/origin/*", &self.commit] {
            if let (Some(url), Err(_)) = (url, repo.raw.find_commit(id)) {
                fetched = online(|| self.files.git().config(&access))?
                    .env("GIT_PROTOCOL_FROM_USER", "0")
                    .args(["fetch", "--quiet", "--no-recurse-submodules", "--", url, wanted])
                    .timeout(FETCH_TIMEOUT)
                    .run()
                    .map(drop);
            }
        }
        if repo.raw.find_commit(id).is_err() {
            return fetched.and(Err(no_source()));
        }
        Ok(repo)
    }

    /// The commit that a run moved the submodule to, if others can fetch it too.
    fn published_head(&self, inner: &Repo) -> Result<Option<String>> {
        let head = inner.target("HEAD")?.map(|id| id.to_string());
        let Some(head) = head.filter(|head| *head != self.commit) else { return Ok(None) };
        let users = self.files.source.open().ok();
        for repo in users.iter().chain([inner]) {
            let git = repo.git().args(["for-each-ref", "--count=1", "--contains", &head]);
            if !git.args(["refs/remotes"]).output()?.stdout.is_empty() {
                return Ok(Some(head));
            }
        }
        Ok(None)
    }

    fn rescue_path(&self, name: &str) -> Result<PathBuf> {
        fs::create_dir_all(&self.files.source.rescued)?;
        Ok(self.files.source.rescued.join(name))
    }

    fn rescue_files(&self) -> Result<String> {
        let copy = self.rescue_path(&uuid::Uuid::new_v4().to_string())?;
        copy_all(&self.files.dir, &copy)?;
        Ok(text::code(&copy.to_string_lossy()))
    }
}

fn copy_all(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => copy_all(&entry.path(), &to.join(entry.file_name()))?,
            kind if kind.is_file() => drop(fs::copy(entry.path(), to.join(entry.file_name()))?),
            _ => {}
        }
    }
    Ok(())
}

/// Resolves a URL that starts with `./` or `../` against that of the repository above.
fn resolve(url: &str, parent: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let mut resolved = format!("{}/", parent.trim_end_matches('/'));
    let mut rest = url.trim_start_matches("./");
    while let Some(below) = rest.strip_prefix("../") {
        resolved.pop();
        resolved.truncate(resolved.rfind(['/', ':']).map_or(0, |at| at + 1));
        rest = below;
    }
    resolved + rest
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn resolves_relative_urls() {
        for (url, parent, resolved) in [
            ("../lib.git", "https://example.com/team/app.git/", "https://example.com/team/lib.git"),
            ("../../other/lib", "git@example.com:team/app", "git@example.com:other/lib"),
            ("./lib", "/code/app", "/code/app/lib"),
            ("ssh://example.com/lib", "/code/app", "ssh://example.com/lib"),
        ] {
            assert_eq!(resolve(url, parent), resolved);
        }
    }
}
