//! The secrets in files that a run is handed or might come by, so that no log or commit takes them.

use std::path::PathBuf;

use crate::domain::reach::git_settings;
use crate::domain::secrets;
use crate::system::git::GitSettings;
use crate::system::store::{Home, files};

/// A file of settings is far smaller.
const MOST_READ: u64 = 256 << 10;

/// `copies` are the ignored files that each slot gets, such as `.env`.
pub fn in_files(
    home: &Home,
    git: &GitSettings,
    copies: impl Iterator<Item = PathBuf>,
) -> Vec<String> {
    // What cq cannot read, it cannot hand over either.
    let read = |path: PathBuf| {
        let (bytes, _) = files::read_part(&path, 0, MOST_READ).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let mut found = vec![read(home.dashboard_token_file())];
    found.extend(git.all.iter().flat_map(git_settings::logins_in));
    found.extend(copies.flat_map(|path| secrets::in_settings(&read(path))));
    found
}
