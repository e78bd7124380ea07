//! Publishing finished changes as branches and pull requests, and acting on what becomes of them.
//!
//! Nothing here changes an outcome by failing: what is left undone is tried again next time.

mod branch;
mod follow_up;
mod origin;
mod outgoing;
mod publish;

pub use follow_up::{follow_up, watched};
pub use origin::{Origin, Origins};
pub use publish::{open, publish, unpublished};
