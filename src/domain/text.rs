//! Text from users and agents, kept as text wherever it is shown.

use std::time::Duration;

use sha2::{Digest, Sha256};

/// Decodes a user's file, honouring a byte order mark, with every line ending as `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err("it is not UTF-8 text; save it as UTF-8".into());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Removes terminal escapes, control characters and direction overrides; keeps lines and tabs.
pub fn plain(text: &str) -> String {
    let visible = |c: &char| {
        matches!(c, '\n' | '\t')
            || !(c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
    };
    if !text.contains('\x1b') {
        return text.chars().filter(visible).collect();
    }
    // The stripper drops tabs, and an unterminated escape would swallow the following lines.
    let strip = |line: &str| {
        line.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t")
    };
    text.split('\n').map(strip).collect::<Vec<_>>().join("\n").chars().filter(visible).collect()
}

/// Plain text on one line of at most `max` characters.
pub fn one_line(text: &str, max: usize) -> String {
    let start = clip(text, max.saturating_mul(8));
    clip(&plain(&start).split_whitespace().collect::<Vec<_>>().join(" "), max)
}

/// The start of `text`, at most `max` characters including a closing ellipsis.
pub fn clip(text: &str, max: usize) -> String {
    if text.chars().nth(max).is_none() {
        return text.to_owned();
    }
    let kept: String = text.chars().take(max.saturating_sub(1)).collect();
    format!("{}…", kept.trim_end())
}

/// Drops the word that [`clip`] cut short: part of a secret or a path is no longer known as one.
pub fn without_cut_word(clipped: &str) -> &str {
    let whole =
        clipped.strip_suffix('…').map(|it| it.trim_end_matches(|c: char| c.is_ascii_graphic()));
    whole.map_or(clipped, str::trim_end)
}

/// The end of `text`, at most `max` bytes.
pub fn tail(text: &str, max: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max))..]
}

/// Both ends of `text` in about `max` bytes, saying how much is left out between them.
pub fn abridge(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(max / 2)];
    let end = tail(text, max / 2);
    format!("{head}\n[… {} bytes left out …]\n{end}", text.len() - head.len() - end.len())
}

fn backticks_beyond(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// A Markdown code block that its content cannot close.
pub fn fenced(language: &str, text: &str) -> String {
    let text = plain(text);
    let fence = backticks_beyond(&text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A Markdown code span that its content cannot close.
pub fn code(text: &str) -> String {
    let text = one_line(text, 400);
    let ticks = backticks_beyond(&text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// One line of Markdown that shows `text` literally, apart from its code spans.
pub fn markdown(text: &str) -> String {
    let line = one_line(text, 2000);
    // With only single, paired backticks and no escapes, every reader agrees on the spans.
    let has_spans =
        line.matches('`').count().is_multiple_of(2) && !line.contains("``") && !line.contains('\\');
    let chars: Vec<char> = line.chars().collect();
    let is_word =
        |at: Option<usize>| at.and_then(|i| chars.get(i)).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    let mut in_span = false;
    for (i, &c) in chars.iter().enumerate() {
        let special = match c {
            '`' if has_spans => {
                in_span = !in_span;
                false
            }
            '|' => true,
            _ if in_span => false,
            '_' => !(is_word(i.checked_sub(1)) && is_word(Some(i + 1))),
            '#' | '>' | '-' | '+' | '=' => i == 0,
            '~' => line.contains("~~"),
            _ => matches!(c, '\\' | '`' | '*' | '[' | '<'),
        };
        if special {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// An agent's words as a Markdown quotation of at most `max_lines`, keeping only its bullets.
pub fn quoted(text: &str, max_lines: usize) -> String {
    let line = |line: &str| match line.trim_start().split_once(' ') {
        Some(("-" | "*", item)) => format!("> - {}", markdown(item)),
        _ => format!("> {}", markdown(line)).trim_end().to_owned(),
    };
    let mut lines: Vec<String> = text.trim().lines().take(max_lines).map(line).collect();
    lines.extend(text.trim().lines().nth(max_lines).map(|_| "> …".into()));
    lines.join("\n")
}

/// Dollars, or `unknown`: a cost is never invented.
pub fn cost(usd: Option<f64>) -> String {
    match usd {
        Some(usd) if usd > 0.0 && usd < 0.1 => format!("${usd:.3}"),
        Some(usd) => format!("${usd:.2}"),
        None => "unknown".into(),
    }
}

/// A duration as people say it: `45s`, `3m 05s`, `2h 10m`, `3d 4h`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s @ 3600..86400 => format!("{}h {:02}m", s / 3600, s % 3600 / 60),
        s => format!("{}d {}h", s / 86400, s % 86400 / 3600),
    }
}

/// `1 task`, `2 tasks`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Such as `412 MB` or `1.5 GB`.
pub fn size(bytes: u64) -> String {
    match bytes as f64 / 1e6 {
        megabytes if megabytes < 1000.0 => format!("{megabytes:.0} MB"),
        megabytes => format!("{:.1} GB", megabytes / 1000.0),
    }
}

/// One word of a shell command, for commands that the user is told to paste.
pub fn shell_word(word: &str) -> String {
    let word = plain(word);
    shlex::try_quote(&word).expect("plain text holds no NUL").into_owned()
}

/// A short, stable digest of `parts`, safe in file and ref names.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A message such as an error's, with a capital letter to stand alone.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn every_usual_encoding_decodes_alike() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &utf16]
        {
            assert_eq!(decode(bytes).as_deref(), Ok("é\nb"));
        }
        assert!(decode(b"caf\xe9").unwrap_err().contains("UTF-8"));
    }

    #[test]
    fn escapes_and_overrides_are_removed() {
        assert_eq!(plain("\x1b[2K\rPASS\t\u{202e}x\x1b]0;title\nnext"), "PASS\tx\nnext");
    }

    proptest::proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn escaped_text_makes_no_markup(text in r"[a`*_\[\]()<>#|~\\!/:\-\n ]{0,24}") {
            let page = format!("x {}", markdown(&text));
            for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
                let harmless = matches!(
                    event,
                    Event::Text(_) | Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph)
                );
                proptest::prop_assert!(harmless, "{event:?} in {page:?}");
            }
        }

        #[test]
        fn a_fence_holds_all_its_content(text in "[a`~#\n ]{0,30}") {
            let page = fenced("", &text);
            let blocks = Parser::new(&page).filter(|event| matches!(event, Event::Start(_))).count();
            proptest::prop_assert_eq!(blocks, 1);
        }
    }
}
