//! Whether cq can commit correctly in a repository, and as whom. The git program answers, since
//! libgit2 misses several sources of config.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use git2::Oid;
use tempfile::TempDir;

use super::Repo;
use super::program::{Git, fields, lossy};
use crate::domain::text;
use crate::error::{Context, Error, Result};
use crate::system::store::run_files;

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

/// Filters without which git silently commits plaintext or raw blobs, and how to set each up.
const VITAL_FILTERS: [(&str, &str); 2] =
    [("lfs", "git lfs install"), ("git-crypt", "git-crypt unlock")];

/// What git would use for a commit on an `auto/` branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub(super) author: Person,
    pub(super) committer: Person,
    /// The settings that choose the signer and its key, if the user signs.
    pub(super) signing: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Person {
    pub name: String,
    pub email: String,
}

impl Identity {
    pub fn signs(&self) -> bool {
        self.signing.is_some()
    }

    /// For throwaway commits.
    pub fn unsigned(&self) -> Self {
        Self { signing: None, ..self.clone() }
    }
}

type Config = BTreeMap<String, String>;

impl Repo {
    /// Refuses, with the cause and the remedy, a repository in which a night would be wasted.
    pub fn preflight(&self) -> Result<Identity> {
        version()?;
        let root = text::shell_word(&self.root().to_string_lossy());
        let Some(tip) = self.trusted_commits()?.into_iter().next() else {
            return Err(Error::failed(format!("{root} has no commits yet"))
                .hint(format!("make one: git -C {root} commit --allow-empty -m 'First commit'")));
        };
        if self.branch_tip("auto")?.is_some() {
            let cause =
                format!("the branch `auto` in {root} is in the way of cq's `auto/` branches");
            return Err(Error::failed(cause)
                .hint(format!("rename it: git -C {root} branch -m auto auto-old")));
        }
        let config = read_config(self.git())?;
        for filter in self.vital_filters(self.tree_id(&tip)?)? {
            check_filter(filter, &config).context(|| format!("cannot commit in {root}"))?;
        }
        if !config.keys().any(|key| key.starts_with("includeif.onbranch:")) {
            return identity(|| self.git(), &config).context(|| format!("cannot commit in {root}"));
        }
        let probe = self.on_auto_branch()?;
        let git = || self.git().env("GIT_DIR", probe.path());
        identity(git, &read_config(git())?).context(|| format!("cannot commit in {root}"))
    }

    /// The vital filters that the attributes in `tree` use.
    pub(super) fn vital_filters(&self, tree: Oid) -> Result<Vec<(&'static str, &'static str)>> {
        let files: Vec<String> = self.attributes(tree)?.iter().map(|(_, it)| lossy(it)).collect();
        let rules = files.iter().flat_map(|it| it.lines()).filter(|it| !it.trim().starts_with('#'));
        let used: Vec<&str> = rules
            .flat_map(str::split_whitespace)
            .filter_map(|it| it.strip_prefix("filter="))
            .collect();
        Ok(VITAL_FILTERS.into_iter().filter(|(name, _)| used.contains(name)).collect())
    }

    /// A temporary git folder like this one, but with HEAD on an `auto/` branch.
    fn on_auto_branch(&self) -> Result<TempDir> {
        let probe = TempDir::with_prefix_in("cq-probe-", self.raw.path())?;
        let dir = probe.path();
        fs::write(dir.join("commondir"), self.common_dir().as_os_str().as_bytes())?;
        fs::write(dir.join("HEAD"), "ref: refs/heads/auto/task\n")?;
        let own_config = "config.worktree";
        run_files::existing(fs::copy(self.raw.path().join(own_config), dir.join(own_config)))?;
        fs::create_dir(dir.join("reftable"))?;
        self.git()
            .env("GIT_DIR", dir)
            .args(["symbolic-ref", "HEAD", "refs/heads/auto/task"])
            .run()?;
        Ok(probe)
    }
}

/// What `git version` prints, unless git is missing or too old.
pub fn version() -> Result<String> {
    let printed = Git::in_dir("/".as_ref()).args(["version"]).run()?.text();
    check_version(&printed).map(|()| printed)
}

fn check_version(printed: &str) -> Result<()> {
    let number = printed.trim_start_matches("git version ");
    let version: Vec<u32> = number.split('.').take(2).map_while(|it| it.parse().ok()).collect();
    if version[..] >= OLDEST_GIT[..] {
        return Ok(());
    }
    let [major, minor] = OLDEST_GIT;
    Err(Error::failed(format!("git {number} is too old"))
        .hint(format!("install git {major}.{minor} or newer")))
}

fn check_filter((name, remedy): (&str, &str), config: &Config) -> Result<()> {
    let key = |kind| format!("filter.{name}.{kind}");
    let command = config.get(&key("process")).or(config.get(&key("clean")));
    let Some(command) = command.filter(|command| !command.is_empty()) else {
        return Err(Error::failed(format!(
            "its files need the `{name}` filter, which is not set up"
        ))
        .hint(format!("run `{remedy}` there")));
    };
    match shlex::Shlex::new(command).next() {
        Some(program) if program.contains("git-") && which::which(&program).is_err() => {
            Err(Error::failed(format!("its files need `{program}`, which was not found"))
                .hint(format!("install it, then run `{remedy}` there")))
        }
        _ => Ok(()),
    }
}

fn read_config(git: Git<'_>) -> Result<Config> {
    let output =
        git.args(["config", "--list", "-z"]).run().context(|| "cannot read git's config")?;
    let settings = fields(&output.stdout).map(lossy).map(|setting| {
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
        (key.to_owned(), value.to_owned())
    });
    Ok(settings.collect())
}

fn identity(git: impl Fn() -> Git<'static>, config: &Config) -> Result<Identity> {
    let person = |variable| {
        let ident = git().args(["var", variable]).output()?.text();
        let parts =
            ident.split_once(" <").and_then(|(name, it)| Some((name, it.split_once('>')?.0)));
        let (name, email) = parts.filter(|(_, email)| !email.is_empty()).ok_or_else(|| {
            Error::failed("git does not know your name and email").hint(
                "git config --global user.name 'Your Name'; \
                 git config --global user.email you@example.com",
            )
        })?;
        Ok::<_, Error>(Person { name: name.into(), email: email.into() })
    };
    let signs = config.get("commit.gpgsign").map(git2::Config::parse_bool).transpose()?;
    let signer =
        config.iter().filter(|(key, _)| key.starts_with("gpg.") || *key == "user.signingkey");
    Ok(Identity {
        author: person("GIT_AUTHOR_IDENT")?,
        committer: person("GIT_COMMITTER_IDENT")?,
        signing: (signs == Some(true))
            .then(|| signer.map(|(key, value)| format!("{key}={value}")).collect()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_a_git_that_is_too_old() {
        for version in ["2.38.0", "2.39.5 (Apple Git-154)", "2.100.1", "3.0.0.rc1"] {
            assert_eq!(check_version(&format!("git version {version}")), Ok(()));
        }
        let error = check_version("git version 2.34.1").unwrap_err();
        assert_eq!(error.with_remedy(), "git 2.34.1 is too old; install git 2.38 or newer");
    }
}
