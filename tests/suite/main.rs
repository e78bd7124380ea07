//! The one test binary: real processes, real git repositories, and the real `cq`.

mod channels;
mod host;
