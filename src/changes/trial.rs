//! The trial merge: each project's finished changes, combined and verified together. Nothing lands.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::merge_set::{self, Gathered, MergeSet};
use super::merge_verifier::{MergeContext, MergePurpose, MergeVerifier};
use super::standing::Standings;
use crate::domain::night::Integration;
use crate::domain::object_id::CommitId;

use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::domain::verdict::CheckSettings;
use crate::error::Result;
use crate::queue::projects;

use crate::system::store::{Home, cache};

/// A trial's result, and all that it depends on.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrialMerge {
    inputs: TrialInputs,
    pub integration: Integration,
    /// What the integration's branch is to point at.
    commit: Option<CommitId>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TrialInputs {
    onto: CommitId,
    /// Each change, and its tip.
    tips: Vec<(TaskId, CommitId)>,
    commands: String,
}

/// The changes in `done/`, without those that are unchecked or that a parent holds.
pub fn sets<'a>(standings: &mut Standings<'a>) -> Result<Gathered<'a>> {
    let mut tasks = standings.in_folder(State::Done)?;
    tasks.retain(|task| task.found.state == State::Done && task.found.verdict_holds);
    let mut gathered = merge_set::gather(standings.config, &tasks);
    gathered
        .sets
        .iter_mut()
        .try_for_each(|set| set.drop_orphans(standings, |_| false).map(drop))?;
    gathered.sets.retain(|set| !set.members.is_empty());
    Ok(gathered)
}

impl TrialInputs {
    pub fn of(set: &MergeSet<'_>) -> Result<Self> {
        let basis = projects::basis(&set.project.settings);
        let places = Vec::from_iter(0..set.members.len());
        let tip = |at: &usize| (set.members[*at].id().clone(), set.change(*at).tip.clone());
        let settings = set.settings_to_verify_with(&places).into_iter();
        Ok(Self {
            onto: set.repo.base(&set.base, basis)?.commit,
            tips: places.iter().map(tip).collect(),
            commands: text::digest(
                settings.map(|settings| CheckSettings::of_verify(settings).digest()),
            ),
        })
    }
}

impl TrialMerge {
    pub fn last(home: &Home, set: &MergeSet<'_>) -> Result<Option<Self>> {
        cache::read(&file(home, set))
    }

    /// Whether this trial need not be made again for `inputs`, and its commit is still there.
    pub fn is_of(&self, set: &MergeSet<'_>, inputs: &TrialInputs) -> bool {
        // Checking a task again makes its journal forget a clash.
        let is_journaled = |id: &TaskId| {
            set.members.iter().any(|it| it.id() == id && it.history().clash.is_some())
        };
        self.inputs == *inputs
            && self.commit.as_ref().is_none_or(|commit| set.repo.has_commit(commit))
            && self
                .integration
                .left_out
                .iter()
                .all(|one| one.parent.is_some() || is_journaled(&one.id))
    }

    /// Whether every one of these changes was in this trial as it is now.
    pub fn covers(&self, inputs: &TrialInputs) -> bool {
        let tried: std::collections::HashSet<_> = self.inputs.tips.iter().collect();
        inputs.tips.iter().all(|tip| tried.contains(tip))
    }

    pub fn run(
        context: &MergeContext<'_>,
        set: &MergeSet<'_>,
        inputs: TrialInputs,
    ) -> Result<Self> {
        let mut verifier = MergeVerifier::new(context, set, &inputs.onto, MergePurpose::Trial)?;
        let (found, left_out) = verifier.bisect()?;
        let steps = verifier.combine(&found.kept)?.unwrap_or_default();
        set.repo.flush_commits(steps.iter().flat_map(|step| &step.commits))?;
        let commit = steps.last().map(|step| step.tip.clone());
        let problem = match &found.red_base {
            Some(failure) => Some(verifier.describe_red_base(failure)),
            None if commit.is_some() && set.settings_to_verify_with(&found.kept).is_empty() => {
                Some("the changes combine, but there is no verify command".into())
            }
            None => None,
        };
        let is_usual = set.base == projects::base_name(&set.repo, &set.project.settings)?;
        let integration = Integration {
            project: set.project.name.clone(),
            base: (!is_usual).then(|| set.base.clone()),
            branch: None,
            merged: set.ids(&found.kept),
            left_out,
            problem,
        };
        drop(verifier);
        Ok(Self { inputs, integration, commit })
    }

    /// Puts the result on `auto/night-<night>` and remembers it.
    pub fn keep(&mut self, home: &Home, set: &MergeSet<'_>, night: &str) -> Result<()> {
        let (repo, last) = (&set.repo, Self::last(home, set)?);
        if let Some(commit) = &self.commit {
            let wanted = format!("auto/night-{night}");
            let numbered = (2..).map(|n| format!("{wanted}-{n}"));
            for branch in [wanted.clone()].into_iter().chain(numbered) {
                // A later batch of one night replaces its trial, unless the user has taken that up.
                let tip = repo.branch_tip(&branch)?;
                let is_ours = last.as_ref().is_some_and(|last| last.commit == tip);
                if tip.is_none() || (is_ours && repo.checked_out_at(&branch)?.is_none()) {
                    repo.move_branch(&branch, tip.as_ref(), commit)?;
                    self.integration.branch = Some(branch);
                    break;
                }
            }
        }
        cache::write(&file(home, set), self)
    }
}

fn file(home: &Home, set: &MergeSet<'_>) -> PathBuf {
    home.state("trials").join(text::digest([&set.project.name, &set.base]))
}
