//! The user's choices of how the machine is woken for work and kept awake during it.

use super::settings::words;

words! {
    pub enum Wake {
        Auto = "auto",
        Pmset = "pmset",
        Rtcwake = "rtcwake",
        Off = "off",
    }
}

words! {
    pub enum Awake {
        Auto = "auto",
        Caffeinate = "caffeinate",
        SystemdInhibit = "systemd-inhibit",
        Off = "off",
    }
}
