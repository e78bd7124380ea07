//! Old nights: their trial-merge branches, and then their reports, traces and journals.

use std::collections::HashSet;

use chrono::NaiveDateTime;

use super::{RemovalKind, Sweep};
use crate::error::Result;
use crate::queue::nights;
use crate::system::git::Repo;
use crate::system::store::files;

/// A smaller `night.keep` also bounds the reports.
const KEPT_REPORTS: usize = 60;
const KEPT_BRANCHES: usize = 3;
const PREFIX: &str = "auto/night-";

impl Sweep<'_> {
    pub(super) fn nights(&mut self, repos: &[(String, Repo)]) -> Result<()> {
        let (home, latest) = (self.home, nights::latest(self.home)?);
        let mut old = home.nights()?;
        old.truncate(old.len().saturating_sub(self.config.night.keep.clamp(1, KEPT_REPORTS)));
        old.retain(|night| Some(night) != latest.as_ref());

        // Only its journal shows that a branch is this home's, so that stays as long.
        let mut with_branch = HashSet::new();
        for (_, repo) in repos {
            let branches = repo.branches(PREFIX)?;
            let ours = branches.iter().rev().filter_map(|(branch, tip)| {
                let night = night_of(branch).filter(|night| home.night_file(night).exists())?;
                Some((branch, tip, night.to_owned()))
            });
            for (place, (branch, tip, night)) in ours.enumerate() {
                if Some(&night) == latest.as_ref()
                    || (place < KEPT_BRANCHES && !old.contains(&night))
                {
                    continue;
                }
                let trials = home.night_journal(&night)?.into_state().integrations;
                let is_ours = trials.iter().any(|trial| trial.branch.as_ref() == Some(branch));
                if !is_ours || !repo.is_as_cq_left(branch)? {
                    continue;
                }
                let is_gone = repo.checked_out_at(branch)?.is_none()
                    && self.remove(RemovalKind::Branch, branch, "an old trial merge", || {
                        repo.delete_branch(branch, tip)
                    });
                with_branch.extend((!is_gone).then_some(night));
            }
        }
        for night in old.iter().filter(|night| !with_branch.contains(*night)) {
            let parts = [home.report_file(night), home.trace_file(night), home.night_file(night)];
            self.remove(RemovalKind::Report, night, "an old night", || {
                parts.iter().try_for_each(|part| files::remove(part))
            });
        }
        Ok(())
    }
}

/// The stamp in `auto/night-<stamp>`, which a number may follow.
fn night_of(branch: &str) -> Option<&str> {
    let (stamp, rest) = branch.strip_prefix(PREFIX)?.split_at_checked("YYYYMMDD-HHMMSS".len())?;
    let is_numbered = rest.strip_prefix('-').is_some_and(|number| number.parse::<u32>().is_ok());
    let is_stamp = NaiveDateTime::parse_from_str(stamp, "%Y%m%d-%H%M%S").is_ok();
    (is_stamp && (rest.is_empty() || is_numbered)).then_some(stamp)
}
