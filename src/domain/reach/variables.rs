//! Which of cq's own variables a run inherits, and how `env` gives one back.

use super::KnownService;
use crate::domain::provider::Variable;
use crate::domain::{checks, secrets};

/// They are no secrets themselves, but lead a tool to a login or to a real system.
const LEADS: [&str; 21] = [
    "DATABASE_URL",
    "PGHOST",
    "PGHOSTADDR",
    "PGPASSFILE",
    "PGSERVICE",
    "PGSERVICEFILE",
    "MYSQL_HOST",
    "KUBECONFIG",
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "PASSWORD_STORE_DIR",
    "KRB5CCNAME",
    "BW_SESSION",
    "CREDENTIALS_DIRECTORY",
];
const LEAD_PREFIXES: [&str; 2] = ["OP_SESSION_", "VSCODE_GIT_"];
const LEAD_ENDINGS: [&str; 4] = ["_ASKPASS", "_DSN", "_DATABASE_URL", "_CONNECTION_STRING"];
const DATABASE_SCHEMES: [&str; 12] = [
    "postgres",
    "mysql",
    "mariadb",
    "mongodb",
    "redis",
    "valkey",
    "amqp",
    "mssql",
    "sqlserver",
    "clickhouse",
    "neo4j",
    "jdbc:",
];

/// Whether a run must not inherit this variable, since it is a secret or leads to one.
pub fn is_withheld(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    // Without its proxy a run has no network at all, and a switch such as `SKIP_AUTH=1` is no secret.
    if is_proxy(&upper) || ["", "0", "1", "true", "false"].contains(&value) {
        return false;
    }
    let names_a_secrets_file = upper.strip_suffix("_FILE").or(upper.strip_suffix("_PATH"));
    let is_database = value
        .split_once("://")
        .is_some_and(|(scheme, _)| DATABASE_SCHEMES.iter().any(|start| scheme.starts_with(start)));
    secrets::is_secret_name(names_a_secrets_file.unwrap_or(name))
        || LEADS.contains(&&*upper)
        || LEAD_PREFIXES.iter().any(|start| upper.starts_with(start))
        || LEAD_ENDINGS.iter().any(|end| upper.ends_with(end))
        || is_database
        // Bundler's login for a host, such as `BUNDLE_GEMS__EXAMPLE__COM`.
        || upper.starts_with("BUNDLE_") && upper.contains("__") && !value.contains(['/', ' ']) && value.len() >= 16
        || secrets::url_passwords(value).next().is_some()
        || checks::has_token(value)
}

/// `name` is in upper case.
pub fn is_proxy(name: &str) -> bool {
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].iter().any(|proxy| name.ends_with(proxy))
}

/// The service that this variable leads to.
pub fn service_of(name: &str) -> Option<KnownService> {
    KnownService::ALL.iter().copied().find(|service| service.variables().contains(&name))
}

/// The variable that `value` stands for, if it is just `$NAME` or `${NAME}`.
pub fn reference(value: &str) -> Option<&str> {
    let name = value.strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(name)
}

/// The value that `env` gives `name`. `$OTHER` as the whole value, and `${OTHER}` anywhere in it,
/// stand for a variable of cq's own. Any other `$` is just that, as in a password. `None` if it
/// only gives back a variable that is not set.
pub fn expand(name: &str, value: &str, own: Variable<'_>) -> Option<String> {
    if let Some(other) = reference(value) {
        return own(other).or_else(|| (other != name).then(|| value.into()));
    }
    let mut pieces = value.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(other, rest)| Some((own(other)?, rest))) {
            Some((found, rest)) => expanded.extend([&*found, rest]),
            None => expanded.extend(["${", piece]),
        }
    }
    Some(expanded)
}

/// Whether a package manager would fill in the variable `name` somewhere in `settings`.
pub fn is_referred_to(name: &str, settings: &str) -> bool {
    ["${", "$", "${env.", "%"].iter().any(|lead| is_named_in(&format!("{lead}{name}"), settings))
}

/// Whether `text` has `name` as a whole word.
pub fn is_named_in(name: &str, text: &str) -> bool {
    let continues = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices(name).any(|(at, _)| {
        let is_joined_before = name.starts_with(continues) && text[..at].ends_with(continues);
        !is_joined_before && !text[at + name.len()..].starts_with(continues)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_what_leads_to_them_are_withheld() {
        let token = format!("ghp_{}", "aB3dE6".repeat(6));
        for (name, value, expected) in [
            ("GH_TOKEN", "x", true),
            ("AWS_ACCESS_KEY_ID", "x", true),
            ("DATABASE_URL", "sqlite:///a", true),
            ("CACHE", "rediss://cache.example.com", true),
            ("API", "https://ann:pw@example.com", true),
            ("MINE", &token, true),
            ("GIT_ASKPASS", "/bin/ask", true),
            ("VAULT_TOKEN_FILE", "/a", true),
            ("KUBECONFIG", "/a", true),
            ("https_proxy", "http://ann:pw@proxy:3128", false),
            ("SSL_CERT_FILE", "/a", false),
            ("API", "https://example.com", false),
            ("JAVA_HOME", "/a", false),
            ("SKIP_AUTH", "1", false),
        ] {
            assert_eq!(is_withheld(name, value), expected, "{name}={value}");
        }
    }

    #[test]
    fn env_gives_a_variable_back() {
        let own = |name: &str| (name == "SET").then(|| "1".to_owned());
        for (name, value, expected) in [
            ("SET", "$SET", Some("1")),
            ("A", "${SET}", Some("1")),
            ("A", "pg://u:${SET}@h/${NOT}", Some("pg://u:1@h/${NOT}")),
            ("A", "pa$SET", Some("pa$SET")),
            ("A", "$ecret", Some("$ecret")),
            ("NOT", "$NOT", None),
        ] {
            assert_eq!(expand(name, value, &own).as_deref(), expected, "{value}");
        }
    }
}
