//! A task's id, and the names that are made from it.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::text;

/// The stem of a task's file, so always usable as one component of a path.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TaskId(String);

impl TaskId {
    /// Leaves room for `.md` and a firing's stamp in a file name of 255 bytes.
    const LONGEST: usize = 220;

    pub fn new(id: &str) -> Result<Self, String> {
        let fault = match id {
            "" => "it is empty",
            _ if id.starts_with('.') => "it starts with a dot",
            _ if id.contains(['/', '\0']) => "it holds a slash",
            _ if id.len() > Self::LONGEST + 32 => "it is too long",
            _ => return Ok(Self(id.to_owned())),
        };
        Err(format!("`{}` cannot be a task's id: {fault}", text::one_line(id, 60)))
    }

    /// `007-fix-the-login-form`.
    pub fn numbered(number: u64, title: &str) -> Self {
        let slug = slug::slugify(text::clip(title, 200));
        let end = slug
            .match_indices('-')
            .map(|(at, _)| at)
            .chain([slug.len()])
            .take_while(|at| *at <= 40);
        let slug = &slug[..end.last().unwrap_or(40)];
        Self(format!("{number:03}-{}", if slug.is_empty() { "task" } else { slug }))
    }

    /// This id with `-suffix`, shortened if it must be.
    pub fn suffixed(&self, suffix: &str) -> Self {
        Self(format!("{}-{suffix}", &self.0[..self.0.floor_char_boundary(Self::LONGEST)]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The number that a numbered id starts with. Years, as in `2027-01-05-notes`, are none.
    pub fn number(&self) -> Option<u64> {
        let (digits, rest) = self.0.split_once('-').unwrap_or((&self.0, ""));
        let is_date = digits.len() > 6 || (digits.len() == 4 && rest.starts_with(['0', '1']));
        digits.parse().ok().filter(|_| !is_date)
    }

    /// `auto/<id>`. An id that git or a shell would trip on is respelt, with a digest that keeps
    /// it apart from its look-alikes.
    pub fn branch(&self) -> String {
        let id = &self.0;
        let is_safe = id.len() <= 120
            && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
            && !id.contains("..")
            && !id.ends_with('.')
            && !id.ends_with(".lock");
        if is_safe {
            return format!("auto/{id}");
        }
        let slug = slug::slugify(id);
        let slug = slug[..slug.len().min(60)].trim_end_matches('-');
        format!("auto/{}-{}", if slug.is_empty() { "task" } else { slug }, &text::digest([id])[..6])
    }

    /// As an argument of a command that the user is told to paste.
    pub fn argument(&self) -> String {
        text::shell_word(&self.to_string())
    }
}

/// Numbers compare as numbers, so `9-a` comes before `10-b`.
impl Ord for TaskId {
    fn cmp(&self, other: &Self) -> Ordering {
        alphanumeric_sort::compare_str(&self.0, &other.0).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for TaskId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A file name may hold anything, so control characters are shown as `?`.
impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&text::plain(&self.0.replace(char::is_control, "?")))
    }
}

impl TryFrom<String> for TaskId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        Self::new(&id)
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.0
    }
}
