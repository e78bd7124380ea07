//! The sandbox on Linux.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::{io, thread};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

const NEEDED: &str = "it needs Linux 5.19 or later with Landlock enabled";

/// The outer error is the sandbox's, and the inner one the command's.
pub fn spawn(command: &mut Command, writable: &[PathBuf]) -> Result<io::Result<Child>, String> {
    // Landlock binds one thread and what it starts, so the supervisor itself stays out of reach.
    let confined = || match confine(writable) {
        Ok(RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced) => Ok(command.spawn()),
        Ok(RulesetStatus::NotEnforced) => Err(format!("there is no sandbox: {NEEDED}")),
        Err(error) => Err(format!("there is no sandbox: {NEEDED} ({error})")),
    };
    thread::scope(|scope| scope.spawn(confined).join()).map_err(|_| "the sandbox panicked")?
}

fn confine(writable: &[PathBuf]) -> Result<RulesetStatus, RulesetError> {
    // Later versions count ioctls and connecting to a local socket as writes. Those stay open.
    let writes = AccessFs::from_write(ABI::V3);
    let status = Ruleset::default()
        // The first version refuses every rename between folders, which breaks most builds.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(writes)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(writable, writes))?
        .restrict_self()?;
    Ok(status.ruleset)
}
