//! Reading issues.

use serde::Deserialize;

use super::GitHub;
use crate::error::Result;

#[derive(Debug, Clone, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub html_url: String,
    pub state: String,
    pub comments: usize,
    /// GitHub lists pull requests among the issues.
    pub pull_request: Option<serde::de::IgnoredAny>,
}

impl GitHub {
    pub fn issue(&self, number: u64) -> Result<Issue> {
        self.get(&format!("issues/{number}"))
    }

    /// The open issues that have all of `labels`, oldest first.
    pub fn issues_labelled(&self, labels: &[String]) -> Result<Vec<Issue>> {
        let labels = labels.join(",");
        let query = [("labels", labels.as_str()), ("state", "open"), ("direction", "asc")];
        let listed: Vec<Issue> = self.list("issues", &query, None)?;
        Ok(listed.into_iter().filter(|issue| issue.pull_request.is_none()).collect())
    }
}
