//! What a path's name says about it.

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// The name without its last extension.
pub fn stem(path: &str) -> &str {
    name(path).rsplit_once('.').map_or(name(path), |(stem, _)| stem)
}

/// `path` as seen from `folder`, with `.` and `..` resolved.
pub fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Whether one of the words that make up `text` is in `words`, in any case.
pub fn mentions(text: &str, words: &[&str]) -> bool {
    let mut parts = text.split(|c: char| !c.is_ascii_alphabetic());
    parts.any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word)))
}

/// Whether a file, script, target or variable is named for checking things.
pub fn sounds_like_a_check(name: &str) -> bool {
    const WORDS: [&str; 16] = [
        "test",
        "tests",
        "runtests",
        "unittest",
        "unittests",
        "selftest",
        "check",
        "checks",
        "verify",
        "validate",
        "ci",
        "lint",
        "spec",
        "smoke",
        "acceptance",
        "integration",
    ];
    mentions(name, &WORDS)
}

/// A test, or data or support code for tests.
pub fn is_test(path: &str) -> bool {
    const FOLDERS: [&str; 12] = [
        "test",
        "tests",
        "testing",
        "spec",
        "specs",
        "testdata",
        "fixtures",
        "e2e",
        "__tests__",
        "__mocks__",
        "__snapshots__",
        "__fixtures__",
    ];
    is_named_as_test(path)
        || matches!(extension(path), "snap" | "golden" | "expected")
        || folder(path).split('/').any(|part| FOLDERS.iter().any(|f| part.eq_ignore_ascii_case(f)))
}

/// Whether the file's own name is one that test runners look for.
pub fn is_named_as_test(path: &str) -> bool {
    let stem = stem(path);
    let ends = |endings: &[&str]| endings.iter().any(|ending| stem.ends_with(ending));
    let plain = matches!(stem, "test" | "tests") || ends(&["_test", "_tests", "-test"]);
    let prefixed = stem.starts_with("test_") || stem.starts_with("test-");
    match extension(path) {
        "go" => ends(&["_test"]),
        "rs" => plain,
        "py" | "sh" | "bash" | "c" | "cc" | "cpp" | "cxx" | "h" | "lua" | "pl" | "exs" | "dart" => {
            plain || prefixed
        }
        "rb" => plain || prefixed || ends(&["_spec"]),
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => {
            plain || prefixed || ends(&[".test", ".spec", ".test-d", ".cy"])
        }
        "java" | "kt" | "scala" | "cs" | "swift" | "php" => ends(&["Test", "Tests"]),
        "bats" => true,
        _ => false,
    }
}

/// Whether a runner would find the tests in this file unasked.
pub fn is_collected(path: &str) -> bool {
    const SYSTEMS: [&str; 8] =
        ["windows", "darwin", "linux", "plan9", "js", "wasm", "freebsd", "android"];
    if extension(path) != "go" {
        return is_named_as_test(path);
    }
    let hidden = |part: &str| part.starts_with(['_', '.']) || part == "testdata";
    let system = stem(path).trim_end_matches("_test").rsplit_once('_').map_or("", |(_, end)| end);
    is_named_as_test(path) && !path.split('/').any(hidden) && !SYSTEMS.contains(&system)
}

/// A file that exists only to configure or start a test runner.
pub fn is_runner_config(path: &str) -> bool {
    const NAMES: [&str; 18] = [
        "conftest.py",
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        "noxfile.py",
        ".coveragerc",
        ".npmrc",
        ".yarnrc",
        ".yarnrc.yml",
        "bunfig.toml",
        ".rspec",
        ".taprc",
        "mvnw",
        "gradlew",
        "go.work",
        "node.config.json",
    ];
    const STARTS: [&str; 15] = [
        "jest.config.",
        "jest.setup.",
        "vitest.config.",
        "vitest.workspace.",
        "vitest.setup.",
        "playwright.config.",
        "cypress.config.",
        "ava.config.",
        "karma.conf.",
        "setupTests.",
        ".mocharc",
        ".nycrc",
        ".c8rc",
        "phpunit.xml",
        ".pnpmfile.",
    ];
    const ENDS: [&str; 5] = [
        ".cargo/config.toml",
        ".cargo/config",
        ".config/nextest.toml",
        ".mvn/maven.config",
        ".mvn/jvm.config",
    ];
    let name = name(path);
    NAMES.contains(&name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || ENDS.iter().any(|end| path.ends_with(end))
}

/// A file that a test run would load in place of its own tools, or before them.
pub fn shadows_a_tool(path: &str) -> bool {
    const MODULES: [&str; 5] = ["pytest", "_pytest", "pluggy", "unittest", "doctest"];
    let top = path.split('/').next().unwrap_or(path);
    (extension(path).starts_with("py") && MODULES.contains(&stem(top)))
        || matches!(stem(path), "sitecustomize" | "usercustomize")
        || matches!(name(path), "assert.h" | "cassert")
        || path.ends_with("-info/entry_points.txt")
        || path.split('/').any(|part| matches!(part, "node_modules" | ".venv" | "site-packages"))
}

pub fn is_makefile(path: &str) -> bool {
    matches!(name(path), "GNUmakefile" | "makefile" | "Makefile") || extension(path) == "mk"
}

/// A build script that also decides which tests run, and that cannot be restored in part.
pub fn is_build_script(path: &str) -> bool {
    const NAMES: [&str; 8] = [
        "CMakeLists.txt",
        "meson.build",
        "Makefile.am",
        "BUILD.bazel",
        "pom.xml",
        "build.gradle",
        "build.gradle.kts",
        "gradle.properties",
    ];
    NAMES.contains(&name(path))
}
