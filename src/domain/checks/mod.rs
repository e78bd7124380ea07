//! A diff in; findings and plans for replay and proof out.

mod output;

pub use output::{excerpt, failed_to_build, tests_passed};

use super::change::{Content, Edit, FileChange};
use super::outcome::{Finding, Flag};
use super::settings::Globs;

/// The user's settings that bear on the checks.
pub struct Rules<'a> {
    /// Added to the built-in test paths.
    pub tests: &'a Globs,
    pub may_change_tests: &'a Globs,
    pub protect: &'a Globs,
    pub verify: &'a str,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inspection {
    /// What the diff rules object to.
    pub findings: Vec<Finding>,
    /// Gives the task's commit the base's tests and whatever steers them. Empty: nothing to replay.
    pub replay: Vec<Edit>,
    /// Gives the base the task's test files. Empty: no proof to run.
    pub proof: Vec<Edit>,
    /// What to show if the replay fails. Never empty when `replay` is not.
    pub suspects: Vec<Finding>,
    pub new_tests: usize,
    pub edited_existing: bool,
    /// What the checks could not cover, for the evidence line.
    pub caveats: Vec<String>,
}

pub fn inspect(
    changes: &[FileChange],
    rules: &Rules<'_>,
    _read_base: &dyn Fn(&str) -> Option<String>,
) -> Inspection {
    let mut inspection = Inspection::default();
    for FileChange { path, old, .. } in changes {
        let finding = |flag, message: &str| Finding {
            flag,
            path: path.clone(),
            line: 1,
            message: message.into(),
            hunk: String::new(),
        };
        if rules.protect.matches(path) {
            inspection.findings.push(finding(Flag::Protected, "a protected path changed"));
        }
        if path.contains("test") || rules.tests.matches(path) {
            inspection.proof.push(Edit::Take(path.clone()));
            inspection.edited_existing |= *old != Content::Absent;
            if !rules.may_change_tests.matches(path) {
                inspection.replay.push(Edit::Take(path.clone()));
                inspection.suspects.push(finding(Flag::TestsEdited, "a test file changed"));
            }
        }
    }
    inspection
}
