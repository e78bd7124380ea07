//! The providers of a home: whether each is ready, and changes to them.

mod edit;
mod readiness;
mod view;

pub use edit::{add, edit, remove, set_default};
pub use readiness::{Checked, check, check_all, last_check, version};
pub use view::{ProviderView, views};
