//! The git settings that a run gets: the user's own without their logins, and no way to push.

use super::package_settings::strip_logins;

/// git names this when it refuses the push, so the output says why.
pub const NO_PUSH: &str = "cq-does-not-push";

/// A key, with its section and name in lower case, and its value.
pub type GitSetting = (String, String);

/// What decides how git reads files and reaches a host. Signing, hooks and helpers are not among
/// them, since they need what a run cannot read.
const KEPT: [&str; 20] = [
    "user.name",
    "user.email",
    "init.defaultbranch",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.attributesfile",
    "core.precomposeunicode",
    "core.quotepath",
    "core.symlinks",
    "pull.",
    "merge.",
    "rebase.",
    "fetch.",
    "filter.",
    "lfs.",
    "protocol.",
    "safe.",
    "url.",
    "http.",
];
const LOGINS: [&str; 4] = [".extraheader", ".cookiefile", ".sslkey", ".sslcert"];

/// Whether the setting is a login: a header, a client key or a token inside a URL.
pub fn is_login((key, value): &GitSetting) -> bool {
    let has_token = |text| !key.ends_with(".proxy") && !strip_logins(text).logins.is_empty();
    LOGINS.iter().any(|name| key.ends_with(name)) || has_token(key) || has_token(value)
}

pub fn is_kept(key: &str) -> bool {
    KEPT.iter().any(|kept| key == *kept || (kept.ends_with('.') && key.starts_with(kept)))
        && !key.ends_with(".pushinsteadof")
}

/// The secrets that the setting holds.
pub fn logins_in((key, value): &GitSetting) -> Vec<String> {
    let header = value.split_whitespace().last().filter(|_| key.ends_with(".extraheader"));
    let in_urls = [key, value].into_iter().flat_map(|text| strip_logins(text).logins);
    in_urls.chain(header.map(Into::into)).collect()
}

/// Settings that send every push to the repository's remotes nowhere, by name or by URL. Fetching
/// still works, and so does pushing to a repository that a test has made.
pub fn against_pushing(all: &[GitSetting]) -> Vec<GitSetting> {
    let mut settings = Vec::new();
    for (key, url) in
        all.iter().filter(|(key, _)| key.starts_with("remote.") || key.starts_with("submodule."))
    {
        // git applies `pushInsteadOf` to no `pushurl`.
        let rule = match key.rsplit('.').next() {
            Some("url") => "pushInsteadOf",
            Some("pushurl") => "insteadOf",
            Some(_) | None => continue,
        };
        let rewritten = all.iter().filter_map(|(key, alias)| {
            let base = key.strip_prefix("url.")?.strip_suffix(".insteadof")?;
            Some(format!("{base}{}", url.strip_prefix(alias.as_str())?))
        });
        for url in [url.clone()].into_iter().chain(rewritten) {
            // The longest match wins, so the whole URL is there too.
            let bare = url.trim_end_matches('/').trim_end_matches(".git");
            // `insteadOf` would also catch a fetch of any URL that only starts with the bare one.
            let forms = [(&*url, rule), (bare, "pushInsteadOf")].into_iter();
            for (form, rule) in
                forms.filter(|(form, _)| form.contains([':', '/']) && !form.starts_with('.'))
            {
                let setting = (format!("url.{NO_PUSH}://.{rule}"), form.to_owned());
                if !settings.contains(&setting) {
                    settings.push(setting);
                }
            }
        }
    }
    settings
}

/// As a config file.
pub fn file(settings: &[GitSetting]) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let entry = |(key, value): &GitSetting| {
        let (path, name) = key.rsplit_once('.')?;
        let heading = match path.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => path.into(),
        };
        Some(format!("[{heading}]\n\t{name} = {}\n", quoted(value)))
    };
    settings.iter().filter_map(entry).collect()
}

/// As `GIT_CONFIG_PARAMETERS`. Some agents drop `GIT_CONFIG_KEY_0` for its name, and git then dies.
pub fn parameters(settings: &[GitSetting]) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let each = settings.iter().map(|(key, value)| format!("{}={}", quoted(key), quoted(value)));
    each.collect::<Vec<_>>().join(" ")
}

/// The host of an ssh command line that git made in order to fetch; `None` for any other.
pub fn host_of_fetch(ssh_args: &[String]) -> Option<&str> {
    let words: Vec<&str> = ssh_args.iter().map(String::as_str).collect();
    let mut rest = words.as_slice();
    let (host, command) = loop {
        rest = match rest {
            ["-o", "SendEnv=GIT_PROTOCOL", rest @ ..] | ["-4" | "-6" | "--", rest @ ..] => rest,
            ["-p", port, rest @ ..] if port.parse::<u16>().is_ok() => rest,
            [host, command] => break (*host, *command),
            _ => return None,
        };
    };
    let path = command
        .strip_prefix("git-upload-pack ")
        .or_else(|| command.strip_prefix("git-lfs-authenticate ")?.strip_suffix(" download"))?;
    let path = path.strip_prefix('\'').and_then(|path| path.strip_suffix('\'')).unwrap_or(path);
    let is_plain = |text: &str| {
        !text.starts_with('-')
            && text.chars().all(|c| c.is_alphanumeric() || "@/._-~+:%".contains(c))
    };
    (is_plain(host) && is_plain(path)).then(|| host.rsplit('@').next().unwrap_or(host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fetch_gets_through_to_ssh() {
        for (line, expected) in [
            ("-o|SendEnv=GIT_PROTOCOL|-p|22|git@h|git-upload-pack 'a/b.git'", Some("h")),
            ("h|git-lfs-authenticate a/b.git download", Some("h")),
            ("git@h|git-receive-pack 'a/b.git'", None),
            ("h|git-lfs-authenticate a/b.git upload", None),
            ("h|git-upload-pack 'a'; reboot 'b'", None),
            ("-o|ProxyCommand=x|h|git-upload-pack 'a'", None),
            ("-Fconfig|git-upload-pack 'a'", None),
            ("h", None),
        ] {
            let args: Vec<String> = line.split('|').map(Into::into).collect();
            assert_eq!(host_of_fetch(&args), expected, "{line}");
        }
    }
}
