//! A second layer round an agent's commands. The agent needs its own folder, and they do not.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::system::process::own_program;

/// cq is the wrapper when it is started under this name.
pub const NAME: &str = ".cq-command";

#[derive(Serialize, Deserialize)]
pub struct CommandWrapper {
    pub shell: PathBuf,
    /// The agent's folder, and what of it a command may still read.
    pub folder: PathBuf,
    pub readable: Vec<PathBuf>,
    /// The variables that the agent logs in with.
    pub unset: Vec<String>,
}

impl CommandWrapper {
    /// A Seatbelt profile cannot be put inside another.
    pub const IS_POSSIBLE: bool = cfg!(target_os = "linux");

    /// Gives the program.
    pub fn write(&self, scratch: &Path) -> Result<PathBuf> {
        let program = scratch.join(NAME);
        let doing = || format!("cannot write {}", program.display());
        // The last run could have left a link under either name.
        for path in [&program, &program.with_extension("json")] {
            fs::remove_file(path).ok();
        }
        symlink(own_program()?, &program).context(doing)?;
        let file = fs::File::create_new(program.with_extension("json")).context(doing)?;
        serde_json::to_writer(io::BufWriter::new(file), self)?;
        Ok(program)
    }
}

/// Becomes the shell that runs `command`.
pub fn run(program: &Path, command: &OsStr) -> io::Result<u8> {
    let wrapper: CommandWrapper =
        serde_json::from_slice(&fs::read(program.with_extension("json"))?)?;
    #[cfg(target_os = "linux")]
    super::landlock::shut_out(&wrapper.folder, &wrapper.readable).map_err(io::Error::other)?;
    let mut shell = Command::new(&wrapper.shell);
    for name in &wrapper.unset {
        shell.env_remove(name);
    }
    Err(shell.arg("-c").arg(command).exec())
}
