//! How to set up and test a project, guessed from the files at its root.

use serde_json::Value as Json;

/// What a project's files suggest for its settings.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Detected {
    /// With several languages, the first one's tool.
    pub tool: &'static str,
    pub setup: Option<String>,
    pub setup_inputs: Vec<String>,
    /// Empty when the built-in list will do.
    pub cache: Vec<String>,
    pub verify: Option<String>,
}

type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

/// `read` gives a file of the base commit by path. Every language that has tests is tested.
pub fn detect(read: &dyn Fn(&str) -> Option<String>) -> Option<Detected> {
    let languages = [cargo, go, node, python_package, maven_or_gradle];
    let (tested, untested): (Vec<_>, Vec<_>) =
        languages.iter().filter_map(|find| find(read)).partition(|found| found.verify.is_some());
    if let Some(all) = tested.into_iter().reduce(combine) {
        return Some(all);
    }
    // These files often sit beside another language's project, to build its docs or extensions.
    let fallback = [cmake, make, python_scripts].iter().find_map(|find| find(read));
    fallback.into_iter().chain(untested).reduce(combine)
}

fn combine(first: Detected, second: Detected) -> Detected {
    let both = |a: Option<String>, b: Option<String>| {
        a.into_iter().chain(b).reduce(|a, b| format!("{a} && {b}"))
    };
    let always_runs = |found: &Detected| found.setup.is_some() && found.setup_inputs.is_empty();
    let setup_inputs = if always_runs(&first) || always_runs(&second) {
        Vec::new()
    } else {
        [first.setup_inputs, second.setup_inputs].concat()
    };
    let mut cache = [first.cache, second.cache].concat();
    if !cache.is_empty() {
        // A list replaces the built-in one, on which the other language may rely.
        cache.extend(strings(&["node_modules", ".venv"]));
        cache.extend((first.tool == "cargo").then(|| "target".into()));
        cache.sort();
        cache.dedup();
    }
    Detected {
        tool: first.tool,
        setup: both(first.setup, second.setup),
        setup_inputs,
        cache,
        verify: both(first.verify, second.verify),
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

fn commands(tool: &'static str, setup: Option<&str>, verify: &str) -> Detected {
    Detected {
        tool,
        setup: setup.map(Into::into),
        verify: Some(verify.into()),
        ..Default::default()
    }
}

fn cargo(read: Read<'_>) -> Option<Detected> {
    let manifest: toml::Table = read("Cargo.toml")?.parse().unwrap_or_default();
    let setup = if read("Cargo.lock").is_some() { "cargo fetch --locked" } else { "cargo fetch" };
    let verify =
        if manifest.contains_key("workspace") { "cargo test --workspace" } else { "cargo test" };
    Some(commands("cargo", Some(setup), verify))
}

fn go(read: Read<'_>) -> Option<Detected> {
    read("go.mod").map(|_| commands("go", Some("go mod download"), "go test ./..."))
}

fn node(read: Read<'_>) -> Option<Detected> {
    let text = read("package.json")?;
    // A manifest that cannot be parsed names no test script; setup will show the error.
    let manifest: Json =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let has = |path: &str| read(path).is_some();
    let pinned = manifest["packageManager"].as_str().and_then(|field| field.split_once('@'));
    let locks = [
        ("pnpm", has("pnpm-lock.yaml")),
        ("yarn", has("yarn.lock")),
        ("bun", has("bun.lock") || has("bun.lockb")),
        ("npm", has("package-lock.json") || has("npm-shrinkwrap.json")),
    ];
    let (tool, locked) = (locks.into_iter())
        .find(|(tool, _)| pinned.is_some_and(|(name, _)| name == *tool))
        .or_else(|| locks.into_iter().find(|&(_, locked)| locked))
        .unwrap_or(("npm", false));
    let modern_yarn = tool == "yarn"
        && pinned.map_or_else(|| has(".yarnrc.yml"), |(_, version)| !version.starts_with("1."));
    let setup = match (tool, locked) {
        ("npm", true) => "npm ci".into(),
        ("npm", false) => "npm install --no-package-lock".into(),
        (_, true) if modern_yarn => "yarn install --immutable".into(),
        (_, false) if modern_yarn => "yarn install --no-immutable".into(),
        (_, true) => format!("{tool} install --frozen-lockfile"),
        (_, false) => format!("{tool} install"),
    };
    let script = manifest["scripts"]["test"].as_str().unwrap_or_default();
    let verify = match tool {
        _ if script.trim().is_empty() || script.contains("no test specified") => None,
        // `bun test` is bun's own runner and ignores the script.
        "bun" => Some("bun run test".into()),
        _ => Some(format!("{tool} test")),
    };
    let mut found = Detected { tool, setup: Some(setup), verify, ..Default::default() };
    if tool == "npm" {
        let lock = if has("npm-shrinkwrap.json") { "npm-shrinkwrap" } else { "package-lock" };
        found.setup_inputs =
            strings(&["package.json", &format!("{lock}.json"), ".npmrc", ".nvmrc", "patches/**"]);
    }
    if modern_yarn {
        found.cache = strings(&[
            "node_modules",
            ".yarn/cache",
            ".yarn/unplugged",
            ".yarn/install-state.gz",
            ".pnp.*",
        ]);
    }
    Some(found)
}

/// The names under which projects keep their test dependencies.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// The test groups among the keys of the table at `path`.
fn groups(manifest: &toml::Table, path: &[&str]) -> Vec<&'static str> {
    let table = path.iter().try_fold(manifest, |table, &key| table.get(key)?.as_table());
    TEST_GROUPS.into_iter().filter(|&name| table.is_some_and(|t| t.contains_key(name))).collect()
}

fn options(option: &str, values: &[impl AsRef<str>]) -> String {
    values.iter().map(|value| format!(" {option} {}", value.as_ref())).collect()
}

fn python_package(read: Read<'_>) -> Option<Detected> {
    let manifest: toml::Table =
        read("pyproject.toml").and_then(|text| text.parse().ok()).unwrap_or_default();
    let extras = groups(&manifest, &["project", "optional-dependencies"]);
    let dependency_groups = groups(&manifest, &["dependency-groups"]);
    let locks_pytest = |lock: &str| lock.contains("name = \"pytest\"");
    if let Some(lock) = read("uv.lock") {
        let named: Vec<_> = dependency_groups.into_iter().filter(|&name| name != "dev").collect();
        let setup = format!(
            "uv sync --locked{}{}",
            options("--group", &named),
            options("--extra", &extras)
        );
        let verify =
            if locks_pytest(&lock) { "uv run pytest" } else { "uv run --with pytest pytest" };
        return Some(commands("uv", Some(&setup), verify));
    }
    let has_poetry = manifest.get("tool").is_some_and(|tool| tool.get("poetry").is_some());
    if let Some(lock) = read("poetry.lock").or_else(|| has_poetry.then(String::new)) {
        let named = groups(&manifest, &["tool", "poetry", "group"]);
        let setup =
            format!("poetry install{}{}", options("--with", &named), options("--extras", &extras));
        let pytest = lock.is_empty() || locks_pytest(&lock);
        let verify = if pytest { "poetry run pytest" } else { "poetry run python -m unittest" };
        return Some(commands("poetry", Some(&setup), verify));
    }
    let installable = manifest.contains_key("project")
        || manifest.contains_key("build-system")
        || read("setup.py").is_some();
    installable.then(|| {
        let package =
            if extras.is_empty() { ".".into() } else { format!("'.[{}]'", extras.join(",")) };
        // Groups need pip 25.1, which is newer than the one many Pythons bring.
        let upgrade =
            if dependency_groups.is_empty() { "" } else { " -U pip && .venv/bin/pip install" };
        pip(read, &format!("{upgrade} -e {package}{}", options("--group", &dependency_groups)))
    })
}

/// Python with nothing to install but its requirements.
fn python_scripts(read: Read<'_>) -> Option<Detected> {
    let configured = ["pytest.ini", "conftest.py", "tests/conftest.py", "pyproject.toml"];
    let found =
        !requirements(read).is_empty() || configured.iter().any(|path| read(path).is_some());
    found.then(|| pip(read, ""))
}

fn requirements(read: Read<'_>) -> Vec<String> {
    let spellings = TEST_GROUPS.iter().flat_map(|name| {
        [
            format!("requirements-{name}.txt"),
            format!("requirements_{name}.txt"),
            format!("requirements/{name}.txt"),
            format!("{name}-requirements.txt"),
        ]
    });
    let all = ["requirements.txt".to_owned()].into_iter().chain(spellings);
    all.filter(|path| read(path).is_some()).collect()
}

fn pip(read: Read<'_>, package: &str) -> Detected {
    let files = options("-r", &requirements(read));
    let setup = format!("python3 -m venv .venv && .venv/bin/pip install{package}{files} pytest");
    let django = read("manage.py").is_some()
        && ["pytest.ini", "conftest.py"].iter().all(|path| read(path).is_none());
    let verify =
        if django { ".venv/bin/python manage.py test" } else { ".venv/bin/python -m pytest" };
    let inputs =
        ["pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "requirements/**"];
    Detected {
        setup_inputs: strings(&inputs),
        cache: strings(&[".venv", "*.egg-info"]),
        ..commands("pip", Some(&setup), verify)
    }
}

fn maven_or_gradle(read: Read<'_>) -> Option<Detected> {
    let has = |path: &str| read(path).is_some();
    if has("pom.xml") {
        let verify = if has("mvnw") { "./mvnw -B test" } else { "mvn -B test" };
        // Not the built-in list: its `target` would keep the classes of deleted sources.
        let cache = strings(&[".mvn/wrapper"]);
        return Some(Detected { cache, ..commands("maven", None, verify) });
    }
    let scripts = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    scripts.into_iter().any(has).then(|| {
        let verify = if has("gradlew") { "./gradlew test" } else { "gradle test" };
        Detected { cache: strings(&[".gradle", "build"]), ..commands("gradle", None, verify) }
    })
}

fn cmake(read: Read<'_>) -> Option<Detected> {
    let verify =
        "cmake --build build && ctest --test-dir build --no-tests=error --output-on-failure";
    read("CMakeLists.txt").map(|_| Detected {
        cache: strings(&["build"]),
        ..commands("cmake", Some("cmake -B build"), verify)
    })
}

fn make(read: Read<'_>) -> Option<Detected> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(read)?;
    let has_rule = |name: &&str| {
        let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#']));
        rules.filter_map(|line| line.split_once(':')).any(|(targets, rest)| {
            !targets.contains('=')
                && !rest.trim_start_matches(':').starts_with('=')
                && targets.split_whitespace().any(|target| target == *name)
        })
    };
    let target = ["test", "check"].into_iter().find(has_rule)?;
    Some(commands("make", None, &format!("make {target}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTED: (&str, &str) = ("package.json", r#"{"scripts": {"test": "jest"}}"#);

    fn found(files: &[(&str, &str)]) -> Option<Detected> {
        detect(&|path| files.iter().find(|file| file.0 == path).map(|file| file.1.to_owned()))
    }

    #[track_caller]
    fn check(files: &[(&str, &str)], expected: &str) {
        let Detected { tool, setup, verify, .. } = found(files).unwrap();
        let (setup, verify) = (setup.unwrap_or_default(), verify.unwrap_or_default());
        assert_eq!(format!("{tool} | {setup} | {verify}"), expected);
    }

    #[test]
    fn node_follows_the_pinned_manager_then_the_lock() {
        check(&[TESTED], "npm | npm install --no-package-lock | npm test");
        check(&[TESTED, ("package-lock.json", "")], "npm | npm ci | npm test");
        check(
            &[TESTED, ("pnpm-lock.yaml", "")],
            "pnpm | pnpm install --frozen-lockfile | pnpm test",
        );
        check(&[TESTED, ("yarn.lock", "")], "yarn | yarn install --frozen-lockfile | yarn test");
        check(&[TESTED, ("bun.lock", "")], "bun | bun install --frozen-lockfile | bun run test");
        let pinned = r#"{"packageManager": "yarn@4.1.0", "scripts": {"test": "jest"}}"#;
        check(
            &[("package.json", pinned), ("yarn.lock", ""), ("pnpm-lock.yaml", "")],
            "yarn | yarn install --immutable | yarn test",
        );
        let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        check(&[("package.json", placeholder)], "npm | npm install --no-package-lock | ");
    }

    #[test]
    fn python_installs_its_test_dependencies() {
        let groups = "[project]\n[dependency-groups]\ndev = []\ntests = []";
        check(
            &[("pyproject.toml", groups), ("uv.lock", "name = \"pytest\"")],
            "uv | uv sync --locked --group tests | uv run pytest",
        );
        check(
            &[("poetry.lock", "name = \"pytest\"")],
            "poetry | poetry install | poetry run pytest",
        );
        check(
            &[("pyproject.toml", "[project.optional-dependencies]\ntest = []")],
            "pip | python3 -m venv .venv && .venv/bin/pip install -e '.[test]' pytest | .venv/bin/python -m pytest",
        );
        check(
            &[("requirements-dev.txt", "")],
            "pip | python3 -m venv .venv && .venv/bin/pip install -r requirements-dev.txt pytest | .venv/bin/python -m pytest",
        );
    }

    #[test]
    fn other_tools_are_found_by_their_manifest() {
        check(
            &[("Cargo.toml", "[workspace]"), ("Cargo.lock", "")],
            "cargo | cargo fetch --locked | cargo test --workspace",
        );
        check(&[("pom.xml", ""), ("mvnw", "")], "maven |  | ./mvnw -B test");
        check(&[("build.gradle.kts", "")], "gradle |  | gradle test");
        check(&[("Makefile", "test := 1\nall check: x\n")], "make |  | make check");
        assert_eq!(found(&[("CMakeLists.txt", "")]).unwrap().cache, ["build"]);
        assert_eq!(found(&[("Makefile", "all:\n\techo test: x\n")]), None);
    }

    #[test]
    fn every_language_with_tests_is_tested_and_mere_tooling_is_not() {
        let tooling =
            [("package.json", "{}"), ("pyproject.toml", "[tool.ruff]"), ("Makefile", "test:")];
        check(&[&tooling[..], &[("go.mod", "")]].concat(), "go | go mod download | go test ./...");
        check(
            &[("go.mod", ""), TESTED, ("package-lock.json", "")],
            "go | go mod download && npm ci | go test ./... && npm test",
        );
        check(&tooling, "make | npm install --no-package-lock | make test");
    }
}
