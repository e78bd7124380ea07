//! What people who may write to the repository ask of a pull request.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::GitHub;
use super::client::Verb;
use crate::domain::hidden_text;
use crate::domain::pull_request::feedback::Comment;
use crate::error::Result;

/// A review, or a comment on a line.
#[derive(Deserialize)]
struct Remark {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    state: Option<String>,
    pull_request_review_id: Option<u64>,
    path: Option<String>,
    line: Option<u64>,
    original_line: Option<u64>,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

impl GitHub {
    /// Leaves out those in `known`, reviews that are unsent or dismissed, and all that a person
    /// said up to their approval.
    pub fn review_comments(&self, number: u64, known: &[String]) -> Result<Vec<Comment>> {
        let reviews: Vec<Remark> = self.list(&format!("pulls/{number}/reviews"), &[], None)?;
        let on_lines: Vec<Remark> = self.list(&format!("pulls/{number}/comments"), &[], None)?;
        let (mut settled, mut approvers) = (BTreeSet::new(), BTreeSet::new());
        for review in reviews.iter().rev() {
            let author = review.user.as_ref().map(|user| user.login.clone());
            let state = review.state.as_deref().unwrap_or_default();
            approvers.extend((state == "APPROVED").then(|| author.clone()));
            if approvers.contains(&author) || matches!(state, "DISMISSED" | "PENDING") {
                settled.insert(review.id);
            }
        }
        let reviews = reviews.into_iter().map(|it| ("review", Some(it.id), it));
        let on_lines = on_lines.into_iter().map(|it| ("comment", it.pull_request_review_id, it));
        let (mut comments, mut writers) = (Vec::new(), BTreeMap::new());
        for (kind, review, remark) in reviews.chain(on_lines) {
            let id = format!("{kind}-{}", remark.id);
            let person = remark.user.filter(|user| user.kind == "User");
            let text = remark
                .body
                .as_deref()
                .map(hidden_text::remove)
                .filter(|text| !text.trim().is_empty());
            let (Some(User { login, .. }), Some(text)) = (person, text) else { continue };
            if known.contains(&id) || review.is_some_and(|review| settled.contains(&review)) {
                continue;
            }
            if !writers.contains_key(&login) {
                writers.insert(login.clone(), self.may_write(&login)?);
            }
            let place = remark.path.map(|path| match remark.line.or(remark.original_line) {
                Some(line) => format!("{path}:{line}"),
                None => path,
            });
            comments.extend(writers[&login].then_some(Comment { id, author: login, place, text }));
        }
        Ok(comments)
    }

    /// A comment's `author_association` would not do: a member may have only read access.
    fn may_write(&self, login: &str) -> Result<bool> {
        let login: String = url::form_urlencoded::byte_serialize(login.as_bytes()).collect();
        let reply = self.call(Verb::Get, &format!("collaborators/{login}/permission"))?;
        Ok(reply.status != 404
            && matches!(self.read::<Access>(&reply)?.permission.as_str(), "admin" | "write"))
    }
}
