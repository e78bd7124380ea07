//! Finding, opening and updating pull requests.

use serde::{Deserialize, Serialize};

use super::GitHub;
use super::client::{Try, Verb};
use crate::error::Result;

#[derive(Debug, Clone, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    state: String,
    merged_at: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub body: Option<String>,
    pub head: Side,
    pub base: Side,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Side {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    pub title: String,
    pub body: String,
    /// The branch, or `owner:branch` if it is in a fork.
    pub head: String,
    pub base: String,
    pub draft: bool,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }
}

impl GitHub {
    pub fn pull(&self, number: u64) -> Result<Pull> {
        self.get(&format!("pulls/{number}"))
    }

    /// The branch's open pull request, made if there is none. Every try looks first, since a
    /// request that ended in an error may still have made one.
    pub fn propose(&self, mut proposal: Proposal) -> Result<Pull> {
        let (owner, branch) =
            proposal.head.split_once(':').unwrap_or((&self.address.owner, &proposal.head));
        let (head, branch) = (format!("{owner}:{branch}"), branch.to_owned());
        self.persist(|| {
            let open: Vec<Pull> =
                self.list("pulls", &[("head", &head), ("state", "open")], None)?;
            if let Some(pull) = open.into_iter().find(|pull| pull.head.branch == branch) {
                return Ok(Try::Done(pull));
            }
            let reply = match self.try_once(Verb::Post(&serde_json::to_value(&proposal)?), "pulls")
            {
                Try::Done(reply) => reply,
                Try::Again { why, after } => return Ok(Try::Again { why, after }),
            };
            let why = if reply.status == 422 { reply.complaint() } else { String::new() };
            let lacks_drafts = why.to_lowercase().contains("draft pull requests are not supported");
            if lacks_drafts && std::mem::take(&mut proposal.draft) {
                return Ok(Try::Again { why, after: Some(std::time::Duration::ZERO) });
            }
            if why.contains("pull request already exists") {
                return Ok(Try::Again { why, after: None });
            }
            self.read(&reply).map(Try::Done)
        })
    }

    pub fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.update(number, &serde_json::json!({"body": body}))
    }

    pub fn set_base(&self, number: u64, branch: &str) -> Result<()> {
        self.update(number, &serde_json::json!({"base": branch}))
    }

    fn update(&self, number: u64, fields: &serde_json::Value) -> Result<()> {
        self.read::<Pull>(&self.call(Verb::Patch(fields), &format!("pulls/{number}"))?).map(drop)
    }
}
