//! The embedded store's files: damaged, copied, half compacted and long in use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use sessc_proxy_runtime::sessions::{Settings, Sighting};

use super::engine::{Proxy, at_once, crash, echo, files, stored_in};
use super::play::protocol;

fn segment(folder: &Path) -> PathBuf {
    let mut segments = files(folder).filter(|f| f.extension().is_some_and(|e| e == "log"));
    let only = segments.next().unwrap();
    assert_eq!(segments.next(), None);
    only
}

fn size(folder: &Path) -> u64 {
    let sizes = files(folder).filter_map(|file| Some(file.metadata().ok()?.len()));
    sizes.sum()
}

fn until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A crashed store in which each of these sessions has been given its own name.
fn with_sessions(names: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let proxy = Proxy::open(&echo(""), stored_in(folder.path())).unwrap();
    for name in names {
        assert!(proxy.passes(name, "give", json!({"a": name})));
    }
    crash(folder.path())
}

fn assert_kept(folder: &Path, names: &[&str]) {
    let proxy = Proxy::open(&echo(""), stored_in(folder)).unwrap();
    for name in names {
        assert!(!proxy.passes(name, "show", json!({"b": "other"})));
        assert!(proxy.passes(name, "show", json!({"b": name})));
    }
}

fn refusal(folder: &Path) -> String {
    let opened = Proxy::open(&echo(""), stored_in(folder));
    opened.err().unwrap().to_string()
}

#[test]
fn a_crash_anywhere_in_a_compaction_loses_nothing() {
    let names = ["a", "b", "c"];
    let old = with_sessions(&names);
    let compacted = crash(old.path());
    let _proxy = Proxy::open(&echo(""), stored_in(compacted.path())).unwrap();
    let new = segment(compacted.path());
    let bytes = fs::read(&new).unwrap();
    for length in (0..bytes.len()).step_by(41).chain([bytes.len()]) {
        let both = crash(old.path());
        fs::write(both.path().join(new.file_name().unwrap()), &bytes[..length]).unwrap();
        fs::write(both.path().join("sessions.new"), &bytes[..length]).unwrap();
        assert_kept(both.path(), &names);
        assert_eq!(files(both.path()).count(), 3, "a key, a lock and a segment");
    }
}

#[test]
fn zeros_that_a_power_cut_leaves_at_the_end_are_a_torn_tail() {
    let folder = with_sessions(&["a"]);
    let file = fs::File::options().write(true).open(segment(folder.path()));
    file.unwrap().set_len(size(folder.path()) + 4096).unwrap();
    assert_kept(folder.path(), &["a"]);
}

#[test]
fn damage_before_the_end_is_refused_and_left_as_it_is() {
    let folder = with_sessions(&["a", "b"]);
    let path = segment(folder.path());
    let whole = fs::read(&path).unwrap();
    for place in (0..whole.len() - 64).step_by(3) {
        let mut damaged = whole.clone();
        damaged[place] ^= 0x40;
        fs::write(&path, &damaged).unwrap();
        assert!(refusal(folder.path()).contains("it is damaged"), "{place}");
        assert_eq!(fs::read(segment(folder.path())).unwrap(), damaged);
    }
}

#[test]
fn a_missing_key_is_not_replaced() {
    let folder = with_sessions(&["a"]);
    fs::remove_file(folder.path().join("key")).unwrap();
    assert!(refusal(folder.path()).contains("key: it is missing"));
    assert!(!folder.path().join("key").exists());
}

#[test]
fn only_the_owner_can_read_a_store_even_if_it_was_restored_carelessly() {
    let is_private = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
    let parent = tempfile::tempdir().unwrap();
    let made = parent.path().join("made");
    let _proxy = Proxy::open(&echo(""), stored_in(&made)).unwrap();
    assert!(is_private(&made) && files(&made).all(|file| is_private(&file)));

    let restored = with_sessions(&["a"]);
    for file in files(restored.path()) {
        fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap();
    }
    assert_kept(restored.path(), &["a"]);
    assert!(is_private(&segment(restored.path())) && is_private(&restored.path().join("key")));
}

#[test]
fn the_store_shrinks_once_a_burst_of_sessions_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let before = Proxy::open(&echo(""), stored_in(folder.path())).unwrap();
    let long = "y".repeat(1 << 20);
    for n in 0..10 {
        assert!(before.passes(&n.to_string(), "give", json!({"a": long})));
    }
    until("compacted", || {
        files(folder.path()).count() == 3 && !folder.path().join("sessions-00000001.log").exists()
    });
    assert!(size(folder.path()) > 10 << 20);
    (0..10).for_each(|n| before.engine.close(n.to_string().into()));
    until("shrunk", || size(folder.path()) < 1 << 20);
}

#[test]
fn fifty_thousand_forgotten_sessions_leave_memory_and_disk_flat() {
    assert_flat_after(50_000);
}

#[test]
#[ignore = "takes minutes without optimisation"]
fn a_million_forgotten_sessions_leave_memory_and_disk_flat() {
    assert_flat_after(1_000_000);
}

fn assert_flat_after(sessions: u64) {
    // In a process of its own, whose memory no other test adds to.
    const ALONE: &str = "SESSC_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let test = std::thread::current();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test.name().unwrap(), "--exact", "--include-ignored"]);
        let done = command.env(ALONE, "1").output();
        let done = done.unwrap();
        let output = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        return assert!(output.contains("1 passed"), "{output}");
    }
    let resident_kib = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status
            .lines()
            .find(|it| it.starts_with("RssAnon:"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings {
        remember: Duration::ZERO,
        ..stored_in(folder.path())
    };
    let proxy = Proxy::open(&protocol("hello() from A to B;", "B"), settings).unwrap();
    let mut memory = Vec::new();
    for batch in 0..sessions / 10_000 {
        for n in 0..10_000 {
            let request = proxy.engine.request(Sighting {
                session: Some((batch * 10_000 + n).to_string().into()),
                ..Sighting::default()
            });
            at_once(request).unwrap().acknowledge();
        }
        until("forgotten and compacted", || {
            proxy.engine.counters().sessions == 0 && size(folder.path()) < 9 << 20
        });
        memory.push(resident_kib());
    }
    assert_eq!(proxy.engine.counters().passed, sessions);
    // Of a million sessions, two bytes kept of each would show.
    assert!(
        memory[memory.len() - 1] < memory[1] + 1024,
        "KiB: {memory:?}"
    );
}
