use std::fs;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use sessc_ir::Ir;
use sessc_ir::json::{Origin, read_fields};
use sessc_ir::value::Value;
use sessc_proxy_runtime::records::Records;
use sessc_proxy_runtime::sessions::{
    Call, Engine, Fault, Mode, OpenError, Refusal, Settings, Sighting, StateLocation,
};

use super::play::{NONE, compile, id_of, protocol};
use super::replay::{LENIENT, brief, run};

pub struct Proxy {
    ir: Arc<Ir>,
    pub engine: Engine,
    output: tempfile::NamedTempFile,
}

impl Proxy {
    pub fn open(ir: &Ir, settings: Settings) -> Result<Proxy, OpenError> {
        let (ir, output) = (
            Arc::new(ir.clone()),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let engine = Engine::open(ir.clone(), settings, Records::to(output.reopen().unwrap()))?;
        Ok(Proxy { ir, engine, output })
    }

    fn call(&self, session: &str, label: &str, payload: Json) -> Result<Call, Refusal> {
        let message = id_of(&self.ir, label);
        let fields = &self.ir.monitor.messages[message.index()].fields;
        let request = self.engine.request(Sighting {
            message,
            session: Some(session.into()),
            payload: read_fields(&payload, fields, Origin::Trace).unwrap(),
            ..Sighting::default()
        });
        at_once(request)
    }

    pub fn passes(&self, session: &str, label: &str, payload: Json) -> bool {
        self.call(session, label, payload)
            .map(Call::acknowledge)
            .is_ok()
    }

    fn records(&self) -> Vec<String> {
        self.engine.shut_down();
        brief(&fs::read(self.output.path()).unwrap())
    }
}

pub fn at_once<T>(verdict: impl Future<Output = T>) -> T {
    match pin!(verdict).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("the message is held"),
    }
}

pub fn stored_in(folder: &Path) -> Settings {
    Settings {
        state: StateLocation::Directory(folder.into()),
        ..Settings::default()
    }
}

pub fn files(folder: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

/// The store as a crash at this moment would leave it.
pub fn crash(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in files(folder) {
        fs::copy(&file, copy.path().join(file.file_name().unwrap())).unwrap();
    }
    copy
}

pub fn echo(secret: &str) -> Ir {
    protocol(
        &format!(
            "give({secret} a: string) from A to B; show({secret} b: string) from A to B where b == a;"
        ),
        "B",
    )
}

#[test]
fn every_step_survives_a_crash_and_an_open_call_is_then_in_doubt() {
    let (ir, folder) = (echo(""), tempfile::tempdir().unwrap());
    let before = Proxy::open(&ir, stored_in(folder.path())).unwrap();
    assert!(before.passes("done", "give", json!({"a": "x"})));
    let _open = before.call("open", "give", json!({"a": "x"})).unwrap();
    let copy = crash(folder.path());
    let after = Proxy::open(&ir, stored_in(copy.path())).unwrap();
    assert!(!after.passes("done", "give", json!({"a": "y"})));
    assert!(!after.passes("done", "show", json!({"b": "y"})));
    assert!(after.passes("done", "show", json!({"b": "x"})));
    assert!(after.passes("open", "give", json!({"a": "y"})));
}

#[test]
fn a_torn_tail_loses_only_the_step_that_it_cuts() {
    let (ir, folder) = (echo(""), tempfile::tempdir().unwrap());
    let before = Proxy::open(&ir, stored_in(folder.path())).unwrap();
    let segment = files(folder.path())
        .find(|f| f.extension().is_some_and(|e| e == "log"))
        .unwrap();
    assert!(before.passes("s", "give", json!({"a": "x"})));
    let whole = fs::metadata(&segment).unwrap().len();
    let _open = before.call("s", "show", json!({"b": "x"})).unwrap();
    for length in (whole..fs::metadata(&segment).unwrap().len()).step_by(7) {
        let copy = crash(folder.path());
        let torn = fs::File::options()
            .write(true)
            .open(copy.path().join(segment.file_name().unwrap()));
        torn.unwrap().set_len(length).unwrap();
        let after = Proxy::open(&ir, stored_in(copy.path())).unwrap();
        assert!(!after.passes("s", "show", json!({"b": "y"})));
        assert!(after.passes("s", "show", json!({"b": "x"})));
    }
}

#[test]
fn compaction_keeps_open_sessions_and_drops_forgotten_ones() {
    let (ir, folder) = (echo(""), tempfile::tempdir().unwrap());
    let settings = Settings {
        remember: Duration::ZERO,
        ..stored_in(folder.path())
    };
    let before = Proxy::open(&ir, settings).unwrap();
    assert!(before.passes("kept", "give", json!({"a": "x"})));
    let long = "y".repeat(1 << 20);
    for n in 0..10 {
        assert!(before.passes(&n.to_string(), "give", json!({"a": long})));
        assert!(before.passes(&n.to_string(), "show", json!({"b": long})));
    }
    let size = || {
        files(folder.path())
            .filter_map(|f| f.metadata().ok())
            .map(|m| m.len())
            .sum::<u64>()
    };
    let started = Instant::now();
    while size() > 14 << 20 {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "never compacted"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    before.engine.shut_down();
    let copy = crash(folder.path());
    let after = Proxy::open(&ir, stored_in(copy.path())).unwrap();
    assert!(!after.passes("kept", "show", json!({"b": "y"})));
    assert!(after.passes("kept", "show", json!({"b": "x"})));
}

#[test]
fn a_kept_secret_is_in_no_file_and_is_still_checked_after_a_restart() {
    let (ir, folder) = (echo("secret"), tempfile::tempdir().unwrap());
    let trace = folder.path().join("trace");
    let settings = Settings {
        record: Some(trace.clone()),
        record_values: true,
        ..stored_in(folder.path())
    };
    let before = Proxy::open(&ir, settings).unwrap();
    assert!(before.passes("s", "give", json!({"a": "hunter2"})));
    let copy = crash(folder.path());
    assert!(!before.passes("s", "show", json!({"b": "hunter3"})));
    assert!(before.passes("s", "show", json!({"b": "hunter2"})));
    assert_eq!(before.records(), ["s violation refinement A"]);
    for file in files(folder.path()).chain([before.output.path().into()]) {
        assert!(
            !fs::read(&file).unwrap().windows(6).any(|w| w == b"hunter"),
            "{file:?}"
        );
    }
    assert_eq!(run(&ir, &fs::read_to_string(trace).unwrap()).0, NONE);
    let after = Proxy::open(&ir, stored_in(copy.path())).unwrap();
    assert!(!after.passes("s", "show", json!({"b": "hunter3"})));
    assert!(after.passes("s", "show", json!({"b": "hunter2"})));
}

#[test]
fn a_store_in_use_or_with_another_key_is_refused() {
    let (ir, folder) = (echo(""), tempfile::tempdir().unwrap());
    let _first = Proxy::open(&ir, stored_in(folder.path())).unwrap();
    assert!(matches!(
        Proxy::open(&ir, stored_in(folder.path())),
        Err(OpenError::InUse(_))
    ));
    let copy = crash(folder.path());
    fs::write(copy.path().join("key"), [1; 32]).unwrap();
    let error = Proxy::open(&ir, stored_in(copy.path())).err().unwrap();
    assert!(
        error
            .to_string()
            .ends_with("it was written with another key"),
        "{error}"
    );
}

#[test]
fn sessions_outlive_an_edit_to_the_layout_and_raise_no_alarm_after_one_to_the_machine() {
    let folder = tempfile::tempdir().unwrap();
    let before = Proxy::open(&echo(""), stored_in(folder.path())).unwrap();
    assert!(before.passes("s", "give", json!({"a": "x"})));
    let copy = crash(folder.path());
    let moved = Proxy::open(&echo("\n\n"), stored_in(copy.path())).unwrap();
    assert!(!moved.passes("s", "show", json!({"b": "y"})));
    let copy = crash(folder.path());
    let ir = protocol(
        "hello() from A to B; hi() from B to A; show() from A to B;",
        "B",
    );
    let changed = Proxy::open(&ir, stored_in(copy.path())).unwrap();
    assert!(changed.passes("s", "show", json!({})));
    assert!(!changed.passes("new", "show", json!({})));
}

#[test]
fn at_the_limit_ended_sessions_make_room_and_open_ones_do_not() {
    let full = |mode| {
        let proxy = Proxy::open(
            &echo(""),
            Settings {
                max_sessions: 2,
                mode,
                ..Settings::default()
            },
        )
        .unwrap();
        assert!(proxy.passes("a", "give", json!({})) && proxy.passes("b", "give", json!({})));
        proxy
    };
    let proxy = full(Mode::Enforce);
    assert!(matches!(
        proxy.call("c", "give", json!({})),
        Err(Refusal::Limit(_))
    ));
    assert!(proxy.passes("a", "show", json!({})) && proxy.passes("c", "give", json!({})));
    assert_eq!(proxy.records(), ["c limit"]);
    let proxy = full(Mode::Observe);
    assert!(proxy.passes("c", "give", json!({})) && proxy.passes("a", "show", json!({})));
    assert!(proxy.passes("c", "show", json!({"b": "wrong"})));
    assert_eq!(proxy.records(), ["c unchecked", "c unchecked"]);
}

#[test]
fn adopted_sessions_are_unchecked_live_and_in_replay() {
    let (ir, folder) = (echo(""), tempfile::tempdir().unwrap());
    let trace = folder.path().join("trace");
    let adopt = Duration::from_secs(3600);
    let proxy = Proxy::open(
        &ir,
        Settings {
            adopt,
            record: Some(trace.clone()),
            ..Settings::default()
        },
    )
    .unwrap();
    assert!(proxy.passes("s", "show", json!({})) && proxy.passes("s", "show", json!({})));
    assert_eq!(proxy.records(), ["s unchecked"]);
    assert_eq!(
        run(&ir, &fs::read_to_string(trace).unwrap()).0,
        ["s unchecked"]
    );
}

#[tokio::test]
async fn replay_tells_a_withheld_secret_from_an_unreadable_field_on_a_lenient_wire() {
    let (ir, trace) = (
        compile(LENIENT, "A"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let settings = Settings {
        mode: Mode::Observe,
        record: Some(trace.path().into()),
        ..Settings::default()
    };
    let proxy = Proxy::open(&ir, settings).unwrap();
    for (session, payload) in [
        ("note", vec![Value::Int(1), Value::Unknown]),
        ("pin", vec![Value::Unknown, "hello".into()]),
    ] {
        let sighting = Sighting {
            session: Some(session.into()),
            payload,
            fault: Some(Fault::Invalid("a field is null".into())),
            ..Sighting::default()
        };
        proxy.engine.request(sighting).await.unwrap().acknowledge();
    }
    let live = proxy.records();
    assert_eq!(live, ["pin violation payload A"]);
    assert_eq!(run(&ir, &fs::read_to_string(trace.path()).unwrap()).0, live);
}
