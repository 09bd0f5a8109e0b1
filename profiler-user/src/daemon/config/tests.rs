use std::time::Duration;

use super::*;

const SHIPPED: &str = include_str!("../../../../systemd/pinwatch.toml");
const MANUAL: &str = include_str!("../../../../docs/configuration.md");

fn settings(text: &str) -> Settings {
    file::parse(text.as_bytes()).unwrap()
}

fn resolve(flags: &str, file: &str) -> Config {
    Config::resolve(settings(flags), settings(file), false, None).unwrap()
}

/// The shipped file's lines that start with `marker`, without it.
fn shipped(marker: &str) -> String {
    let lines = SHIPPED.lines().filter_map(|line| line.strip_prefix(marker));
    let keys = lines.filter(|line| !line.is_empty() && !line.starts_with(' '));
    keys.map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_shipped_file_sets_nothing_and_shows_every_key_with_its_default() {
    assert_eq!(settings(SHIPPED), Settings::default());
    let (defaults, examples) = (shipped("#"), shipped("# For example: "));
    assert_eq!(resolve("", &defaults), resolve("", ""));
    let all = defaults + &examples;
    assert!(resolve("", &all).tcp.is_some());
    for key in Settings::keys() {
        let is_shown = all
            .lines()
            .any(|line| line.starts_with(&format!("{key} =")));
        assert!(is_shown, "systemd/pinwatch.toml lacks {key}");
        assert!(
            MANUAL.contains(&format!("`{key}`")),
            "the manual lacks {key}"
        );
    }
}

#[test]
fn flags_override_the_file_key_by_key() {
    let file = "history-max-size = '1 GiB'\nhistory-max-age = '36h'\nexclude-user = ['ci', 1001]\n\
                include-main = ['a', 'b']\nno-jni-probes = true";
    let config = resolve(
        "history-max-age = '5m'\ninclude-main = 'c'\npid = [9, 3, 9]",
        file,
    );
    assert_eq!(config.history.max_bytes, 1 << 30);
    assert_eq!(config.history.max_age, Duration::from_secs(300));
    assert_eq!(config.filters.users.exclude, ["ci", "1001"]);
    assert_eq!(config.filters.main_classes.include, ["c"]);
    assert_eq!((config.pids, config.jni_probes), (vec![3, 9], false));
}

#[test]
fn a_second_daemon_keeps_its_history_apart() {
    let (socket, state) = ("socket = '/tmp/a.sock'", "state-dir = '/srv/history'");
    let both = format!("{socket}\n{state}");
    for (flags, file, is_named, given, expected) in [
        ("", "", false, None, "/var/lib/pinwatch"),
        ("", "", false, Some("/var/lib/other"), "/var/lib/other"),
        ("", state, false, Some("/var/lib/other"), "/srv/history"),
        (socket, "", false, None, "/tmp/a.sock.state"),
        (socket, "", false, Some("/var/lib/other"), "/var/lib/other"),
        (socket, state, false, None, "/tmp/a.sock.state"),
        (socket, state, true, None, "/srv/history"),
        (socket, &both, false, None, "/srv/history"),
        (&both, "", false, None, "/srv/history"),
    ] {
        let given = given.map(PathBuf::from);
        let config = Config::resolve(settings(flags), settings(file), is_named, given).unwrap();
        assert_eq!(
            config.history.directory,
            Path::new(expected),
            "{flags} over {file}"
        );
    }
}

#[test]
fn the_folder_next_to_a_socket_must_be_the_daemons_own() {
    let folder = tempfile::tempdir().unwrap();
    let on = |name| resolve(&format!("socket = {:?}", folder.path().join(name)), "");
    on("a.sock").claim_state_dir().unwrap();
    on("a.sock").claim_state_dir().unwrap();
    let link = folder.path().join("b.sock.state");
    std::os::unix::fs::symlink("a.sock.state", link).unwrap();
    let claimed = on("b.sock").claim_state_dir();
    assert!(matches!(claimed, Err(ConfigError::ForeignFolder(_))));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_fix() {
    for (mistake, fix) in [
        (
            "metrics_listen = '127.0.0.1:1'",
            "did you mean `metrics-listen`?",
        ),
        ("colour = true", "--help"),
        ("[history]\nsize = '1GB'", "no sections"),
        ("history-max-size = 256", "with its unit"),
        ("history-max-size = '1kB'", "from 4MB"),
        ("history-max-size = '99999999999EB'", "to 1TB"),
        ("history-max-age = '500y'", "to 10y"),
        ("pid =\u{a0}7", r"`pid =\u00a07`"),
        ("history-max-size = 256MB", "key = \"value\""),
        ("history-max-age = '0s'", "from 1s"),
        ("metrics-listen = 10464", "an IP address and a port"),
        ("state-dir = 'history'", "starts with /"),
        ("include-user = ['']", "may not be empty"),
        ("no-jni-probes = 'yes'", "expected a boolean"),
        ("pid = [0]", "give a process id"),
        ("socket = '/b'", "each key once"),
    ] {
        let text = format!("# A comment\r\nsocket = '/a'\r\n{mistake}\r\n");
        let (line, problem) = file::parse(text.as_bytes()).unwrap_err();
        assert!(line == 3 && problem.contains(fix), "{line}: {problem}");
    }
    let (line, problem) = file::parse(b"\n# gr\xf6\xdfe").unwrap_err();
    assert!(line == 2 && problem.contains("UTF-8"), "{line}: {problem}");
}

#[test]
fn a_file_from_windows_reads_the_same() {
    assert_eq!(
        settings("\u{feff}socket = '/a'\r\npid = 7\r\n"),
        settings("socket = '/a'\npid = [7]")
    );
}

#[test]
fn tcp_needs_all_three_tls_files() {
    let file = settings("listen = '127.0.0.1:7000'\ntls-key = '/key.pem'");
    let error = Config::resolve(Settings::default(), file, false, None).unwrap_err();
    let sentence = error.to_string();
    assert!(
        sentence.contains("give --tls-cert and --tls-client-ca,"),
        "{sentence}"
    );
}

#[test]
fn a_named_file_must_exist_and_be_small() {
    let read = |path| file::read(Some(Path::new(path)));
    assert!(matches!(
        read("/dev/null/absent"),
        Err(ConfigError::Unreadable(..))
    ));
    assert!(matches!(read("/dev/zero"), Err(ConfigError::TooLarge(_))));
}
