//! Package managers' settings: where they are kept, and which part of them is a login.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::variables;
use crate::domain::checks;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// Registries and options, and perhaps logins among them.
    Settings,
    Logins,
    /// Logins for any host, of which only some are registries.
    Netrc,
}

/// Each file in the user's home, and a variable that moves it.
pub const USER_FILES: [(&str, &str, Holds); 30] = [
    (".npmrc", "NPM_CONFIG_USERCONFIG", Holds::Settings),
    (".yarnrc", "", Holds::Settings),
    (".yarnrc.yml", "", Holds::Settings),
    (".bunfig.toml", "", Holds::Settings),
    (".config/pnpm/rc", "", Holds::Settings),
    ("Library/Preferences/pnpm/rc", "", Holds::Settings),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE", Holds::Settings),
    (".pip/pip.conf", "", Holds::Settings),
    ("Library/Application Support/pip/pip.conf", "", Holds::Settings),
    (".config/uv/uv.toml", "UV_CONFIG_FILE", Holds::Settings),
    (".local/share/uv/credentials/credentials.toml", "", Holds::Logins),
    (".config/pypoetry/config.toml", "", Holds::Settings),
    (".config/pypoetry/auth.toml", "", Holds::Logins),
    ("Library/Application Support/pypoetry/config.toml", "", Holds::Settings),
    ("Library/Application Support/pypoetry/auth.toml", "", Holds::Logins),
    (".condarc", "CONDARC", Holds::Settings),
    (".cargo/config", "", Holds::Settings),
    (".cargo/config.toml", "", Holds::Settings),
    (".cargo/credentials.toml", "", Holds::Logins),
    (".config/go/env", "GOENV", Holds::Settings),
    ("Library/Application Support/go/env", "", Holds::Settings),
    (".m2/settings.xml", "", Holds::Settings),
    (".m2/toolchains.xml", "", Holds::Settings),
    (".gradle/gradle.properties", "", Holds::Settings),
    (".gradle/init.gradle", "", Holds::Settings),
    (".gemrc", "", Holds::Settings),
    (".bundle/config", "BUNDLE_USER_CONFIG", Holds::Settings),
    (".config/composer/auth.json", "", Holds::Logins),
    (".nuget/NuGet/NuGet.Config", "", Holds::Settings),
    (".netrc", "NETRC", Holds::Netrc),
];

/// A project's files that name its registries, and the variables that hold their logins.
pub const PROJECT_FILES: [&str; 10] = [
    "Pipfile",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    ".cargo/config.toml",
    "uv.toml",
    "pip.conf",
    "requirements.txt",
    "NuGet.Config",
];

/// These name registries and private dependencies too, among many other addresses.
pub const MANIFESTS: [&str; 5] =
    ["pyproject.toml", "Gemfile", "go.mod", "package.json", "Cargo.toml"];

const VARIABLE_PREFIXES: [&str; 20] = [
    "NPM_TOKEN",
    "NPM_AUTH_TOKEN",
    "NODE_AUTH_TOKEN",
    "NPM_CONFIG_",
    "PNPM_CONFIG_",
    "COREPACK_",
    "YARN_",
    "BUN_CONFIG_",
    "PIP_",
    "UV_",
    "POETRY_",
    "CARGO_REGISTRIES_",
    "GOPROXY",
    "GONOPROXY",
    "GOPRIVATE",
    "BUNDLE_",
    "COMPOSER_AUTH",
    "ORG_GRADLE_PROJECT_",
    "MVNW_",
    "NUGETPACKAGESOURCECREDENTIALS_",
];
/// What only publishing needs.
const PUBLISHING: [&str; 3] = ["PUBLISH", "PYPI_TOKEN", "SIGNING"];

/// Whether a package manager reads this variable to fetch packages.
pub fn is_for_fetching(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    VARIABLE_PREFIXES.iter().any(|start| name.starts_with(start))
        && !PUBLISHING.iter().any(|word| name.contains(word))
}

/// A settings file, or a variable's value, with its logins blanked.
#[derive(Debug, PartialEq)]
pub struct Stripped {
    pub text: String,
    pub logins: Vec<String>,
}

pub fn strip_logins(text: &str) -> Stripped {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        let key = "(?:token|password|passwd|passphrase|secret|_auth|authident|[a-z0-9][._-]?key|[._-](?:pat|pass|pwd))";
        let quoted = r#""[^"\n]*"|'[^'\n]*'"#;
        // Each is what leads up to a login, and then the login.
        let forms = [
            (format!(r#"{key}["']?[ \t]*[=:][ \t]*"#), format!(r"{quoted}|[^ \t\r\n][^\r\n]*")),
            // yarn 1 and Groovy have no `=`.
            (format!(r#"{key}["']?[ \t]+"#), quoted.into()),
            // Bundler's, for a host.
            (
                r"BUNDLE_[A-Z0-9_]+__(?:COM|ORG|NET|IO|DEV|AI|CO|CLOUD|INTERNAL|LOCAL|CORP):[ \t]*"
                    .into(),
                quoted.into(),
            ),
            ("<(?:password|passphrase)>".into(), "[^<]*".into()),
            (r"(?:token|authorization)</name>\s*<value>".into(), "[^<]*".into()),
            (r#"password"[ \t]+value=""#.into(), r#"[^"]*"#.into()),
            ("://".into(), r#"[^/ \t\r\n"'<]+@"#.into()),
            // conda's.
            ("/t/".into(), "[A-Za-z0-9_-]{16,}".into()),
        ];
        let forms = forms.map(|(lead, login)| format!("((?i-u:{lead}))({login})"));
        Regex::new(&forms.join("|")).expect("the pattern is valid")
    });
    let mut logins = Vec::new();
    let blank = |found: &Captures<'_>| {
        let mut groups = found.iter().skip(1).flatten().map(|group| group.as_str());
        let (lead, value) = groups.next().zip(groups.next()).expect("each form has two groups");
        let login = match value.strip_suffix('@').filter(|_| lead == "://") {
            Some(login) => match login.split_once(':') {
                Some((_, password)) => password,
                // A short user alone, as in `ssh://git@host`, is no secret.
                None if login.len() < 20 => return found[0].to_owned(),
                None => login,
            },
            // Code that looks a login up is none itself.
            None if !value.starts_with(['"', '\'']) && value.contains("(\"")
                || value.contains("('") =>
            {
                return found[0].to_owned();
            }
            None => value.trim().trim_matches(['"', '\'']),
        };
        if !login.starts_with('$') && !login.is_empty() {
            logins.push(login.to_owned());
        }
        let is_quoted = value.starts_with(['"', '\'']) || lead.trim_end().ends_with(':');
        format!("{lead}{}", if is_quoted { "\"\"" } else { "" })
    };
    let lower = text.to_ascii_lowercase();
    let may_hold_one = [
        "token", "pass", "secret", "auth", "key", ".pat", "_pat", "-pat", "pwd", "bundle_", "/t/",
        "@",
    ]
    .iter()
    .any(|it| lower.contains(it));
    let text = if may_hold_one { LOGIN.replace_all(text, blank).into_owned() } else { text.into() };
    // A token of a known kind is one under any name.
    let text = if checks::has_token(&text) { checks::mask_tokens(&text) } else { text };
    Stripped { text, logins }
}

/// `text` without the lines that move a cache, since a run has caches of its own.
pub fn without_cache_folders(text: &str) -> String {
    const KEYS: [&str; 8] = [
        "cache",
        "cache-dir",
        "cache-folder",
        "store-dir",
        "cachefolder",
        "globalfolder",
        "gomodcache",
        "gopath",
    ];
    let moves_a_cache = |line: &&str| {
        let key = line.trim().split(['=', ':', ' ']).next().unwrap_or_default().to_lowercase();
        let is_mavens = key.starts_with("<localrepository>") && line.contains("</");
        is_mavens || (KEYS.contains(&&*key) && line.contains(['/', '~']))
    };
    text.split_inclusive('\n').filter(|line| !moves_a_cache(line)).collect()
}

/// The files of trusted certificates that `settings` name.
pub fn certificates_in(settings: &str) -> impl Iterator<Item = &str> {
    settings.lines().filter_map(|line| {
        let (key, value) = line.split_once(['=', ':']).or_else(|| line.split_once(' '))?;
        let is_certificate = ["cafile", "cainfo", "cert", "ssl_verify"]
            .iter()
            .any(|it| key.to_lowercase().contains(it));
        Some(value.trim().trim_matches(['"', '\'']))
            .filter(|path| is_certificate && path.starts_with(['/', '~']))
    })
}

/// cargo's credentials without the token for crates.io, which only publishes.
pub fn without_publishing_token(credentials: &str) -> String {
    let mut table: toml::Table = credentials.parse().unwrap_or_default();
    table.remove("registry");
    table.to_string()
}

/// The entries of a `.netrc` whose machine is named in `wanted`, and all of its passwords.
pub fn netrc_entries(netrc: &str, wanted: &str) -> Stripped {
    let words = netrc.lines().flat_map(|line| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let is_comment =
            |at: &usize| words[*at].starts_with('#') && words[..*at].last() != Some(&"password");
        words[..(0..words.len()).find(is_comment).unwrap_or(words.len())].to_vec()
    });
    let words: Vec<&str> = words.collect();
    let entries = words.chunk_by(|_, next| !["machine", "default"].contains(next));
    let is_wanted = |entry: &&[&str]| matches!(entry, ["machine", host, ..] if variables::is_named_in(host, wanted));
    let passwords = words.windows(2).filter(|pair| pair[0] == "password");
    Stripped {
        text: entries.filter(is_wanted).map(|entry| entry.join(" ") + "\n").collect(),
        logins: passwords.map(|pair| pair[1].trim_matches('"').into()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_blanked_and_the_rest_is_kept() {
        for (text, expected) in [
            (
                "//h/:_authToken=S3\r\nregistry=http://h/\r\n",
                "//h/:_authToken=\r\nregistry=http://h/\r\n",
            ),
            ("_auth = \"S3\"", "_auth = \"\""),
            ("  npmAuthToken: S3\n", "  npmAuthToken: \"\"\n"),
            ("r = { url = 'http://h', token = 'S3' }", "r = { url = 'http://h', token = \"\" }"),
            ("index-url = https://ann:S3@h/simple", "index-url = https://h/simple"),
            ("<password>S3</password>", "<password></password>"),
            (
                r#"<add key="ClearTextPassword" value="S3" />"#,
                r#"<add key="ClearTextPassword" value="" />"#,
            ),
            ("repoPassword=S3", "repoPassword="),
            ("gpr.key=S3\r\nsigningKey=\ngpr.user=ann", "gpr.key=\r\nsigningKey=\ngpr.user=ann"),
            ("password 'S3'", "password \"\""),
            (r#""//h/:_authToken" "S3""#, r#""//h/:_authToken" """#),
            (
                "<name>Private-Token</name>\n<value>S3</value>",
                "<name>Private-Token</name>\n<value></value>",
            ),
            (
                "BUNDLE_PATH: \"a\"\nBUNDLE_GEMS__CORP__COM: \"S3\"",
                "BUNDLE_PATH: \"a\"\nBUNDLE_GEMS__CORP__COM: \"\"",
            ),
            (r#"{"password": "S3"}"#, r#"{"password": ""}"#),
        ] {
            assert_eq!(
                strip_logins(text),
                Stripped { text: expected.into(), logins: vec!["S3".into()] }
            );
        }
        for text in [
            "always-auth=true",
            "index = 'ssh://git@h/i'",
            "@a:registry=http://h/@a",
            "password = System.getenv('A')",
            "<add key=\"a\" />",
        ] {
            assert_eq!(strip_logins(text), Stripped { text: text.into(), logins: Vec::new() });
        }
        assert_eq!(strip_logins("repoPassword=a,b c").logins, ["a,b c"]);
        assert_eq!(
            strip_logins("- https://h/t/ab-0123456789abcdef/chan").text,
            "- https://h/t//chan"
        );
        assert_eq!(strip_logins("_authToken=${NPM_TOKEN}").logins, [""; 0]);
    }

    #[test]
    fn only_a_registrys_netrc_entry_is_given() {
        let netrc = "machine api.heroku.com login a password one\r\nmachine pypi.corp # at work\n login b\n \
                     password two\ndefault login c password three";
        let found = netrc_entries(netrc, "index-url = https://pypi.corp/simple");
        assert_eq!(found.text, "machine pypi.corp login b password two\n");
        assert_eq!(found.logins, ["one", "two", "three"]);
    }

    #[test]
    fn a_moved_cache_is_left_out() {
        let text = "cache=/big/npm\nregistry=http://h/\n  <localRepository>/m</localRepository>\n";
        assert_eq!(without_cache_folders(text), "registry=http://h/\n");
    }
}
