//! Names that a change replaces where they are declared.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::code::{Code, Kind, Language, is_word};
use super::file::{File, Role};
use super::paths;

#[derive(Default)]
pub struct Renames<'a> {
    /// Every replacement, of local variables too.
    seen: HashMap<&'a str, BTreeSet<&'a str>>,
    /// Names from the product's code that are gone from the whole change, for names new to it.
    complete: BTreeMap<&'a str, &'a str>,
}

impl<'a> Renames<'a> {
    pub fn new(files: &'a [File<'a>]) -> Self {
        let mut renames = Self::default();
        let code = || files.iter().filter(|file| file.language.is_some());
        let mut in_product = moved_modules(files);
        for file in code() {
            let [old, new] = file.suites();
            for (removed, added) in file.edits() {
                let (removed, added) = (old.code.on_lines(removed), new.code.on_lines(added));
                let is_product = matches!(file.role, Role::Source | Role::Subject)
                    && !(file.has_inline_tests() && old.is_test_code(removed.start));
                let was = declared(&old.code, removed, file.language);
                let is = declared(&new.code, added, file.language);
                let only = |these: &[&'a str], those: &[&'a str]| -> Vec<&'a str> {
                    let mut known: HashSet<_> = those.iter().copied().collect();
                    these.iter().copied().filter(|name| known.insert(name)).collect()
                };
                for (from, to) in only(&was, &is).into_iter().zip(only(&is, &was)) {
                    renames.seen.entry(from).or_default().insert(to);
                    in_product.extend(is_product.then_some((from, to)));
                }
            }
        }
        let [old_words, new_words] = [0, 1].map(|side| -> HashSet<&str> {
            let tokens = code().flat_map(|file| &file.suites()[side].code.tokens);
            tokens.filter(|token| token.kind == Kind::Word).map(|token| token.text).collect()
        });
        for (from, to) in in_product {
            renames.seen.entry(from).or_default().insert(to);
            if !new_words.contains(from) && !old_words.contains(to) {
                renames.complete.insert(from, to);
            }
        }
        renames
    }

    /// Whether `term` is among `terms`, under its old name or a new one.
    pub fn is_among(&self, term: &str, terms: &HashSet<&str>) -> bool {
        let mut names = self.seen.get(term).into_iter().flatten().take(16);
        terms.contains(term) || names.any(|name| terms.contains(name))
    }

    /// The base's `text` as it reads after the complete renames, each of which is added to `used`.
    pub fn apply(&self, text: &str, language: Language, used: &mut BTreeSet<String>) -> String {
        let code = Code::new(text, language);
        let mut renamed = String::new();
        let mut copied = 0;
        for (at, token) in code.tokens.iter().enumerate() {
            let names_module = matches!(code.before(at), "from" | "import" | "include")
                || matches!(code.at(at.wrapping_sub(2)), "require" | "import");
            let (word, offset) = match token.kind {
                Kind::Word => (token.text, 0),
                Kind::Text if names_module => {
                    let name = paths::name(token.text);
                    (paths::stem(name), 1 + token.text.len() - name.len())
                }
                Kind::Text | Kind::Number | Kind::Symbol => continue,
            };
            let start = token.start + offset;
            if let Some(to) = self.complete.get(word)
                && text.get(start..start + word.len()) == Some(word)
            {
                renamed.extend([&text[copied..start], to]);
                copied = start + word.len();
                used.insert(format!("`{word}` as `{to}`"));
            }
        }
        renamed + &text[copied..]
    }
}

/// Source files that took a new name and kept their text.
fn moved_modules<'a>(files: &[File<'a>]) -> Vec<(&'a str, &'a str)> {
    let sources =
        || files.iter().filter(|file| file.role == Role::Source && file.language.is_some());
    let added: HashMap<&str, &str> =
        sources().filter(|file| file.is_added()).map(|file| (file.new, file.path)).collect();
    let moves = sources().filter(|file| file.is_deleted() && !file.old.is_empty());
    moves
        .filter_map(|file| Some((paths::stem(file.path), paths::stem(added.get(file.old)?))))
        .filter(|(from, to)| from != to && to.chars().all(|c| is_word(c) || c == '-'))
        .collect()
}

fn declared<'a>(code: &Code<'a>, range: Range<usize>, language: Option<Language>) -> Vec<&'a str> {
    const KEYWORDS: [&str; 17] = [
        "def",
        "fn",
        "func",
        "function",
        "class",
        "struct",
        "enum",
        "type",
        "trait",
        "interface",
        "mod",
        "const",
        "let",
        "mut",
        "var",
        "as",
        "for",
    ];
    let declares = |&at: &usize| {
        let (before, next) = (code.before(at), code.at(at + 1));
        let follows_type = match language {
            Some(Language::Go) => before == ")",
            Some(Language::CFamily) => {
                before != "return" && before.ends_with(|c| is_word(c) || c == '*')
            }
            _ => false,
        };
        code.tokens[at].kind == Kind::Word
            && !KEYWORDS.contains(&code.at(at))
            && (KEYWORDS.contains(&before)
                || next == ":="
                || (next == "=" && code.starts_line(at))
                || (next == "(" && follows_type && !code.starts_line(at)))
    };
    range.filter(declares).map(|at| code.at(at)).collect()
}
