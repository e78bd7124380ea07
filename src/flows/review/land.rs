//! Landing: the one place where cq moves a branch of the user's, and only to a verified tree.

use serde::Serialize;

use super::bench::{Bench, Means, Purpose};
use super::outside::{self, Fetch};
use super::pile::{self, Member, Pile};
use super::trial::{self, Inputs, Trial};
use crate::domain::config::Config;
use crate::domain::night::{Clash, LeftOut};
use crate::domain::settings::words;
use crate::domain::task::{State, TaskId};
use crate::domain::text;
use crate::error::{Error, Result};
use crate::flows::checkout;
use crate::flows::stack::Combined;
use crate::system::git::{Base, Basis, Identity};
use crate::system::process::Stop;
use crate::system::store::{Home, QueueFile};

#[derive(Debug, Clone, PartialEq)]
pub enum Selection {
    /// Every `pass` that is built on no unlanded `review`.
    All,
    Ids(Vec<TaskId>),
}

#[derive(Debug, Default, Serialize)]
pub struct Landing {
    /// Parents first.
    pub landed: Vec<TaskId>,
    /// Those whose change the base had already.
    pub already: Vec<TaskId>,
    pub left_out: Vec<Refused>,
    pub moved: Vec<Advance>,
    /// False if something that was asked for did not land. What `All` passes over was not asked for.
    pub is_complete: bool,
}

/// One branch of the user's that moved.
#[derive(Debug, Serialize)]
pub struct Advance {
    pub project: String,
    pub branch: String,
    pub from: String,
    pub to: String,
    pub tasks: Vec<TaskId>,
    /// A command that puts the branch back.
    pub undo: String,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Refused {
    pub id: TaskId,
    pub reason: Obstacle,
    pub with: Vec<TaskId>,
    /// The cause and what to do about it, to follow the task's id.
    pub message: String,
    /// The files in conflict, or the telling part of verify's output.
    pub detail: Option<String>,
}

words! {
    pub enum Obstacle {
        Conflict = "conflict",
        Verify = "verify",
        /// By the user's files, or by trouble with the repository.
        Blocked = "blocked",
        /// It is built on a change that has not landed.
        Parent = "parent",
        /// It lands only when it is named.
        Review = "review",
        PullRequest = "pull-request",
    }
}

/// Lands what it can, and names the rest. `Err` means that nothing was asked that could be done.
pub fn land(
    home: &Home,
    config: &Config,
    selection: Selection,
    stop: &Stop,
    progress: &mut dyn FnMut(&str),
) -> Result<Landing> {
    let _alone = home.lock_for_editing("landing")?;
    let noticed = outside::notice_merges(home, config, Fetch::No)?;
    let (files, already) = match &selection {
        Selection::All => (home.list(State::Done)?.tasks, noticed),
        Selection::Ids(ids) => {
            (ids.iter().map(|id| landable(home, id)).collect::<Result<_>>()?, Vec::new())
        }
    };
    let (is_named, gathered) = (selection != Selection::All, pile::gather(home, config, &files)?);
    let mut landing = Landing { already, ..Landing::default() };
    for (id, error) in gathered.lost {
        landing.refuse(&id, Obstacle::Blocked, error.with_remedy());
    }
    let mut means = Means { home, config, stop, progress };
    for mut pile in gathered.piles {
        let landed = landing.admit(home, &mut pile, is_named);
        if let Err(error) = landed.and_then(|()| landing.land(&mut means, &mut pile, is_named)) {
            for Member { file, .. } in &pile.members {
                landing.refuse(&file.id, Obstacle::Blocked, error.with_remedy());
            }
        }
    }
    let is_failure = |refused: &Refused| match refused.reason {
        Obstacle::Conflict | Obstacle::Verify | Obstacle::Blocked => true,
        Obstacle::Parent | Obstacle::Review | Obstacle::PullRequest => is_named,
    };
    landing.is_complete = !landing.left_out.iter().any(is_failure);
    Ok(landing)
}

/// A task that has landed can land again, since the user may have undone that.
fn landable(home: &Home, id: &TaskId) -> Result<QueueFile> {
    let file = home.find(id.as_str())?;
    let refuse = |why: String, command: &str| {
        Err(Error::usage(format!("{id} {why}")).hint(format!("cq {command} {}", id.argument())))
    };
    match file.state {
        State::Done | State::Landed if home.history(id)?.work().is_some() => Ok(file),
        State::Done | State::Landed => refuse("changed no files, so it cannot land".into(), "show"),
        State::Failed => refuse("is in failed/, and only what has passed can land".into(), "retry"),
        state @ (State::Draft | State::Todo | State::Doing | State::Recurring) => {
            refuse(format!("is in {state}/, so it has nothing to land yet"), "show")
        }
    }
}

impl Landing {
    /// The first cause that is found for a task stands.
    fn refuse(&mut self, id: &TaskId, reason: Obstacle, message: String) {
        let is_settled = self.landed.contains(id)
            || self.already.contains(id)
            || self.left_out.iter().any(|refused| refused.id == *id);
        if !is_settled {
            let (id, with, detail) = (id.clone(), Vec::new(), None);
            self.left_out.push(Refused { id, reason, with, message, detail });
        }
    }

    fn clash(&mut self, base: &str, left_out: LeftOut) {
        let retry = left_out.parent.as_ref().unwrap_or(&left_out.id).argument();
        let message = format!("it {}; `cq retry {retry}`", left_out.cause(base));
        let LeftOut { id, reason, with, detail, .. } = left_out;
        let reason = match reason {
            Clash::Conflict => Obstacle::Conflict,
            Clash::Verify => Obstacle::Verify,
        };
        self.left_out.push(Refused { id, reason, with, message, detail });
    }

    fn drop_settled(&self, pile: &mut Pile<'_>) {
        pile.members.retain(|Member { file, .. }| {
            !self.already.contains(&file.id) && self.left_out.iter().all(|one| one.id != file.id)
        });
    }

    /// Leaves in the pile only what may land.
    fn admit(&mut self, home: &Home, pile: &mut Pile<'_>, is_named: bool) -> Result<()> {
        for (at, member) in pile.members.iter().enumerate() {
            let (id, argument) = (&member.file.id, member.file.id.argument());
            if member.file.state == State::Landed && outside::base_holding(pile, member)?.is_some()
            {
                self.already.push(id.clone());
            } else if pile.project.settings.pr || member.settings.pr {
                let (base, why) = (&pile.base, "it lands by pull request, so cq never moves");
                let message = format!("{why} {base} here; `cq pr {argument}`");
                self.refuse(id, Obstacle::PullRequest, message);
            } else if !is_named && (!member.is_pass || pile.checks(&[at]).is_empty()) {
                let why = if member.is_pass { "nothing verifies it" } else { "it needs a look" };
                let message = format!("{why}; `cq diff {argument}`, then `cq land {argument}`");
                self.refuse(id, Obstacle::Review, message);
            } else if let Err(error) =
                checkout::refuse_edited(home, &pile.repo, &member.piece.change.branch)
            {
                self.refuse(id, Obstacle::Blocked, error.with_remedy());
            }
        }
        self.drop_settled(pile);
        for (id, advice) in pile.shed_orphans(home)? {
            self.refuse(&id, Obstacle::Parent, advice);
        }
        Ok(())
    }

    fn land(&mut self, means: &mut Means<'_>, pile: &mut Pile<'_>, is_named: bool) -> Result<()> {
        if pile.members.is_empty() {
            return Ok(());
        }
        let home = means.home;
        let from = pile.repo.branch_tip(&pile.base)?.ok_or_else(|| {
            Error::failed(format!("its base `{}` is not a local branch", pile.base))
                .hint("check that branch out once, or set the project's `base`")
        })?;
        let upstream = upstream_built_on(pile, &from)?;
        let onto = upstream.as_ref().map_or(&from, |upstream| &upstream.commit).clone();
        if let Some(trial) = Trial::last(home, pile)?.filter(|_| !is_named) {
            for left_out in trial.rules_out(&Inputs::on(pile, onto.clone())) {
                self.clash(&pile.base, left_out);
            }
            self.drop_settled(pile);
        }

        let mut bench = Bench::new(means, pile, &onto, Purpose::Landing)?;
        let sifted = bench.sift()?;
        sifted.left_out.into_iter().for_each(|one| self.clash(&pile.base, bench.left_out(one)));
        if let Some(failure) = &sifted.red_base {
            return Err(Error::failed(trial::red_base(pile, failure, &bench.log())));
        }
        let Combined::Commit(verified) = bench.combine(&sifted.kept)? else { return Ok(()) };
        if sifted.kept.is_empty() {
            return Ok(());
        }

        let members: Vec<&Member> = sifted.kept.iter().map(|at| &pile.members[*at]).collect();
        let mut notes = Vec::from_iter(upstream.map(|upstream| {
            format!("{} was behind {}, and was brought up to it first", pile.base, upstream.name)
        }));
        if pile.checks(&sifted.kept).is_empty() {
            notes.push("nothing verified this, since there is no verify command".into());
        }
        if pile.project.settings.push {
            notes.push(format!(
                "tasks start from the upstream, so push {} before the next night",
                pile.base
            ));
        }
        let to = commit(pile, &members, bench.identity(), &onto, &mut notes)?;
        let mut has_moved_on = false;
        for Member { file, piece, .. } in &members {
            let tip = pile.repo.branch_tip(&piece.change.branch)?;
            has_moved_on |= !file.path.exists() || tip.is_some_and(|tip| tip != piece.tip);
        }
        if has_moved_on || pile.repo.tree_of(&to)? != pile.repo.tree_of(&verified)? {
            return Err(Error::failed("a task changed while it was verified").hint("try again"));
        }
        let undo = undo(pile, &from)?;
        pile.repo.advance(&pile.base, &from, &to)?;

        let (project, branch) = (pile.project.name.clone(), pile.base.clone());
        let tasks = pile.ids(&sifted.kept);
        self.landed.extend(tasks.iter().cloned());
        // The branch has moved, so no trouble from here on may hide that. It is noticed again.
        let marked =
            members.iter().map(|one| outside::mark_landed(home, pile, one, "cq land", &to));
        notes.extend(marked.filter_map(Result::err).map(|error| error.with_remedy()));
        self.moved.push(Advance { project, branch, from, to, tasks, undo, notes });
        Ok(())
    }
}

/// The upstream, if the local branch is simply behind it and lacks what a task started from.
fn upstream_built_on(pile: &Pile<'_>, local: &str) -> Result<Option<Base>> {
    let newest = pile.repo.base(&pile.base, Basis::Newest)?;
    for Member { piece, .. } in pile.members.iter().filter(|_| newest.commit != local) {
        if let Some(shared) = pile.repo.merge_base(&newest.commit, &piece.tip)?
            && !pile.repo.contains(local, &shared)?
        {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}

/// Makes the commits that stay, signed if the user signs.
fn commit(
    pile: &Pile<'_>,
    members: &[&Member],
    who: &Identity,
    onto: &str,
    notes: &mut Vec<String>,
) -> Result<String> {
    let (mut tip, mut who) = (onto.to_owned(), who.clone());
    for Member { piece, .. } in members {
        let (Combined::Commit(next), unsigned) = piece.put_signed(&pile.repo, &who, &tip)? else {
            return Err(Error::failed(format!("{} no longer applies", piece.id)).hint("try again"));
        };
        if let Some(why) = unsigned {
            notes.push(format!("the new commits are unsigned: {why}"));
            // A signer that hangs would cost its timeout for each commit.
            who = who.unsigned();
        }
        tip = next;
    }
    Ok(tip)
}

fn undo(pile: &Pile<'_>, from: &str) -> Result<String> {
    let (from, branch) = (&from[..12], text::shell_word(&pile.base));
    let (dir, command) = match pile.repo.checked_out_at(&pile.base)? {
        Some(dir) => (dir, format!("reset --keep {from}")),
        None => (pile.repo.root().to_owned(), format!("branch --force {branch} {from}")),
    };
    Ok(format!("git -C {} {command}", text::shell_word(&dir.to_string_lossy())))
}
