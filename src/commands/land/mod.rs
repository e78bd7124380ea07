//! Landing: the one place where cq moves a branch of the user's, and only to a verified tree.
//!
//! A task lands in three steps. `select` checks again what has changed since its verdict, `admit`
//! leaves out what may not land, and `advance` verifies the rest together and moves the base.

mod admit;
mod advance;
pub mod record;
mod result;
mod select;
pub mod undo;

pub use result::{Advance, Landing, Obstacle, Refused};

use crate::changes::merge_set;
use crate::changes::merge_verifier::MergeContext;
use crate::changes::standing::Standings;
use crate::domain::config::Config;
use crate::domain::task::TaskId;
use crate::error::Result;

#[derive(Debug, Clone, PartialEq)]
pub enum Selection {
    /// Every `pass` that is built on no unlanded `review`.
    All,
    Named {
        ids: Vec<TaskId>,
        /// The user has seen that what looks like a secret in them is harmless.
        allow_secret: bool,
    },
}

impl Selection {
    pub fn only(id: TaskId) -> Self {
        Self::Named { ids: vec![id], allow_secret: false }
    }

    fn is_named(&self) -> bool {
        *self != Self::All
    }

    fn allows_secret(&self) -> bool {
        matches!(self, Self::Named { allow_secret: true, .. })
    }
}

/// Lands what it can, and names the rest. `Err` means that nothing was asked that could be done.
pub fn land(context: &MergeContext<'_>, config: &Config, selection: &Selection) -> Result<Landing> {
    let _alone = context.home.lock("landing")?;
    let (mut landing, mut standings) = (Landing::default(), Standings::new(context.home, config));
    let tasks = select::checked_tasks(context, &mut standings, selection, &mut landing)?;
    let gathered = merge_set::gather(config, &tasks);
    for (id, error) in gathered.lost {
        landing.refuse(&id, Obstacle::Blocked, error.with_remedy());
    }
    for mut set in gathered.sets {
        let admitted = admit::keep_landable(&mut standings, &mut set, selection, &mut landing);
        let landed = admitted.and_then(|()| {
            advance::land(context, &mut standings, &mut set, selection, &mut landing)
        });
        if let Err(error) = landed {
            for task in &set.members {
                landing.refuse(task.id(), Obstacle::Blocked, error.with_remedy());
            }
        }
    }
    let is_failure = |refused: &Refused| selection.is_named() || refused.reason.is_trouble();
    landing.is_complete = !landing.left_out.iter().any(is_failure);
    Ok(landing)
}
