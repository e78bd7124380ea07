//! Publishing finished changes as branches and pull requests, and acting on what becomes of them.
//!
//! Nothing here changes an outcome by failing: what is left undone is tried again next time.

mod branch;
mod follow_up;
mod origin;
mod outgoing;
mod publish;

use std::cell::RefCell;
use std::rc::Rc;

pub use origin::Origin;
use origin::Origins;
pub use publish::open;

use crate::domain::config::Config;
use crate::engine::Chore;
use crate::error::Result;
use crate::system::store::{Home, QueueFile};

pub fn follow_up_chores<'a>(home: &'a Home, config: &'a Config) -> Result<Vec<Chore<'a>>> {
    Ok(chores(
        Origins::new(home, config),
        "following up",
        follow_up::watched(home)?,
        follow_up::follow_up,
    ))
}

pub fn publishing_chores<'a>(home: &'a Home, config: &'a Config) -> Result<Vec<Chore<'a>>> {
    Ok(chores(
        Origins::new(home, config),
        "publishing",
        publish::unpublished(home, config)?,
        publish::publish,
    ))
}

fn chores<'a>(
    origins: Origins<'a>,
    doing: &str,
    files: Vec<QueueFile>,
    work: fn(&mut Origins<'_>, &QueueFile) -> Result<String>,
) -> Vec<Chore<'a>> {
    let origins = Rc::new(RefCell::new(origins));
    let chore = |file: QueueFile| {
        let (activity, origins) = (format!("{doing} {}", file.id), Rc::clone(&origins));
        Chore { activity, work: Box::new(move || work(&mut origins.borrow_mut(), &file)) }
    };
    files.into_iter().map(chore).collect()
}
