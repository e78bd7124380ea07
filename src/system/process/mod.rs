//! Every child process: supervised runs in their sandbox, and cq's own short calls to tools.

mod companion;
mod tool;

pub use companion::Companion;
pub use tool::{Captured, Input, capture};
