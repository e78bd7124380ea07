//! Every child process: supervised runs in their sandbox, and cq's own short calls to tools.

mod tool;

pub use tool::{Captured, Input, capture};
