use serde_json::{Value as Json, json};
use sessc_ir::Ir;
use sessc_proxy_runtime::trace::{Summary, replay};

use super::play::{NONE, TRAVEL, bind, compile, protocol};

pub fn brief(records: &[u8]) -> Vec<String> {
    let records = str::from_utf8(records).unwrap().lines();
    let records = records.map(|line| serde_json::from_str::<Json>(line).unwrap());
    let word = |record: &Json, key: &str| record[key].as_str().map(String::from);
    let words = |r: Json| ["session", "event", "kind", "blame"].map(|key| word(&r, key));
    records
        .map(|r| words(r).into_iter().flatten().collect::<Vec<_>>().join(" "))
        .collect()
}

pub fn run(ir: &Ir, trace: &str) -> (Vec<String>, Summary) {
    let mut records = Vec::new();
    let summary = replay(ir, trace.as_bytes(), &mut records).unwrap();
    (brief(&records), summary)
}

fn lines(lines: &[Json]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn search(session: &str, at: f64, payload: Json) -> Json {
    json!({"session": session, "at": at, "from": "Customer", "to": "Agent", "label": "search", "payload": payload})
}

fn good() -> Json {
    json!({"origin": "A", "destination": "B"})
}

#[test]
fn time_stops_at_the_last_line() {
    let ir = compile(TRAVEL, "Customer");
    assert_eq!(
        run(&ir, &lines(&[search("s", 0.0, good()), json!({"at": 6})])).0,
        NONE
    );
    let late = lines(&[search("s", 0.0, good()), json!({"at": 6.01})]);
    assert_eq!(run(&ir, &late).0, ["s violation timing Agent"]);
}

#[test]
fn absent_is_zero_and_null_or_a_wrong_type_is_a_payload_violation() {
    let trace = lines(&[
        search("zero", 0.0, json!({})),
        search("null", 0.0, json!({"origin": null})),
        search("number", 0.0, json!({"origin": 7})),
        json!({"at": 0, "from": "Customer", "to": "Agent", "label": "search", "payload": good()}),
    ]);
    let (records, summary) = run(&compile(TRAVEL, "Agent"), &trace);
    let expected = [
        "zero violation refinement Customer",
        "null violation payload Customer",
        "number violation payload Customer",
        "violation payload Customer",
    ];
    assert_eq!(records, expected);
    assert_eq!((summary.messages, summary.violations), (4, 4));
}

#[test]
fn the_reply_to_a_refused_request_is_passed_over() {
    let mut refused = search("s", 0.0, json!({}));
    refused["call"] = json!(1);
    let reply = json!({"session": "s", "at": 1, "call": 1, "from": "Agent", "to": "Customer", "label": "results"});
    let (records, _) = run(&compile(TRAVEL, "Customer"), &lines(&[refused, reply]));
    assert_eq!(records, ["s violation refinement Customer"]);
}

#[test]
fn an_idle_session_is_evicted_and_raises_no_alarm_when_it_resumes() {
    let ir = protocol("a() from A to B; b() from A to B; c() from A to B;", "A");
    let line =
        |at: u32, label| json!({"session": "s", "at": at, "from": "A", "to": "B", "label": label});
    let trace = lines(&[line(0, "a"), line(90_000, "b"), line(90_001, "c")]);
    assert_eq!(run(&ir, &trace).0, ["s incomplete", "s unchecked"]);
    let reuse = |at| lines(&[line(0, "a"), line(1, "b"), line(2, "c"), line(at, "a")]);
    assert_eq!(run(&ir, &reuse(3600)).0, ["s violation order A"]);
    assert_eq!(run(&ir, &reuse(3603)).0, NONE);
}

#[test]
fn a_key_born_in_a_reply_names_its_session_and_an_unknown_one_is_unchecked() {
    let ir = protocol(
        "open() from A to B; opened() from B to A; close() from A to B;",
        "A",
    );
    let ir = bind(bind(ir, "open", "born", &["opened"]), "close", "joins", &[]);
    let open = |call: u32| json!({"at": 0, "call": call, "from": "A", "to": "B", "label": "open"});
    let opened = |call: u32| json!({"session": "k", "at": 0, "call": call, "from": "B", "to": "A", "label": "opened"});
    let close = |key| json!({"session": key, "at": 0, "from": "A", "to": "B", "label": "close"});
    let trace = lines(&[open(1), opened(1), close("k"), close("k"), close("other")]);
    assert_eq!(
        run(&ir, &trace).0,
        ["k violation order A", "other unchecked"]
    );
}

fn message(session: Option<&str>, call: u32, label: &str) -> Json {
    let (from, to) = if label == "opened" {
        ("B", "A")
    } else {
        ("A", "B")
    };
    json!({"session": session, "at": 0, "call": call, "from": from, "to": to, "label": label})
}

fn born(traits: &str, rest: &str) -> Ir {
    let ir = protocol(
        &format!("open() from A to B; opened() from B to A; {rest}"),
        "A",
    );
    bind(bind(ir, "open", traits, &["opened"]), "close", "joins", &[])
}

#[test]
fn a_server_may_hand_out_an_ended_key_again_but_a_retry_does_not_revive_it() {
    let twice = |ir: &Ir, retry_keys: [Option<&str>; 2]| {
        let each = [1, 3]
            .into_iter()
            .zip(retry_keys)
            .flat_map(|(call, retry)| {
                let mut open = message(None, call, "open");
                open["retry"] = json!(retry);
                let close = message(Some("k"), call + 1, "close");
                [open, message(Some("k"), call, "opened"), close]
            });
        run(ir, &lines(&Vec::from_iter(each))).0
    };
    let ends = born("born", "close() from A to B;");
    assert_eq!(twice(&ends, [None, None]), NONE);
    assert_eq!(twice(&ends, [Some("x"), Some("y")]), NONE);
    assert_eq!(
        twice(&ends, [Some("x"), Some("x")]),
        ["k violation order A"]
    );

    let goes_on = "close() from A to B; many { ask() from A to B; }";
    assert_eq!(
        twice(&born("born", goes_on), [None, None]),
        ["k violation order A"]
    );
    assert_eq!(twice(&born("born reopens", goes_on), [None, None]), NONE);
}

#[test]
fn a_refused_reply_leaves_its_key_to_the_next_attempt() {
    let body = "open() from A to B; opened(n: int) from B to A where n > 0; close() from A to B;";
    let ir = bind(protocol(body, "A"), "open", "born", &["opened"]);
    for first_key in [None, Some("chosen")] {
        let mut trace = [
            message(first_key, 1, "open"),
            message(Some("k"), 1, "opened"),
            message(first_key, 2, "open"),
            message(Some("k"), 2, "opened"),
            message(Some("k"), 3, "close"),
        ];
        trace[3]["payload"] = json!({"n": 1});
        assert_eq!(run(&ir, &lines(&trace)).0, ["k violation refinement B"]);
    }
}

#[test]
fn sessions_may_number_their_calls_alike() {
    let steps = [(1, "open"), (1, "opened"), (2, "close")].into_iter();
    let both = steps.flat_map(|(call, label)| ["a", "b"].map(|s| message(Some(s), call, label)));
    let ir = born("born", "close() from A to B;");
    assert_eq!(run(&ir, &lines(&Vec::from_iter(both))).0, NONE);
}

#[test]
fn a_reply_or_a_failure_may_leave_its_session_to_its_call() {
    let trace = lines(&[
        message(Some("s"), 1, "open"),
        message(None, 1, "opened"),
        message(Some("s"), 2, "close"),
        json!({"at": 0, "call": 2, "failed": "definite"}),
        message(Some("s"), 3, "close"),
        message(Some("s"), 4, "close"),
    ]);
    let ir = born("", "close() from A to B;");
    assert_eq!(run(&ir, &trace).0, ["s violation order A"]);
}

#[test]
fn a_trace_that_goes_back_in_time_is_pointed_out() {
    let at = |times: [u32; 4]| {
        let trace = lines(&times.map(|at| json!({"at": at})));
        run(&compile(TRAVEL, "Agent"), &trace).1.first_backwards
    };
    assert_eq!(at([0, 1, 1, 2]), None);
    assert_eq!(at([0, 9, 1, 2]), Some(3));
}

pub const LENIENT: &str = r#"use refinements;
global protocol P(role A, role B) { pay(secret pin: int, note: string) from A to B where pin > 0; }
wire W: http { lenient; session = header["s"]; pay = request POST "/pay"; }
link A, B over W;"#;

#[test]
fn a_lenient_wire_excuses_the_same_fields_in_a_trace_that_is_written_by_hand() {
    let pay = |session, payload| json!({"session": session, "at": 0, "from": "A", "to": "B", "label": "pay", "payload": payload});
    let trace = lines(&[
        pay("note", json!({"pin": {"withheld": true}, "note": 7})),
        pay("guard", json!({"pin": 0, "note": 7})),
        pay("pin", json!({"pin": null})),
    ]);
    assert_eq!(
        run(&compile(LENIENT, "A"), &trace).0,
        ["guard violation refinement A", "pin violation payload A"]
    );
}

#[test]
fn the_summary_counts_by_clause_and_lists_what_never_passed() {
    let trace = lines(&[
        search("a", 0.0, json!({})),
        search("b", 0.0, json!({})),
        search("c", 0.0, good()),
    ]);
    let (_, summary) = run(&compile(TRAVEL, "Agent"), &trace);
    let clauses: Vec<_> = summary
        .by_clause
        .iter()
        .map(|((source, _), n)| (source.as_str(), *n))
        .collect();
    assert_eq!(clauses, [("travel.scr:8", 2)]);
    let labels: Vec<_> = summary.never_taken.iter().map(|(_, label)| label).collect();
    assert_eq!(labels, ["results", "select", "providerRef", "timeout"]);
}

#[test]
fn a_trace_saved_on_windows_gives_the_same_records() {
    let ir = compile(TRAVEL, "Agent");
    let trace = format!(
        "\u{feff}{}\r\n\r\n{}",
        search("a", 0.0, good()),
        search("b", 0.0, json!({}))
    );
    assert_eq!(run(&ir, &trace).0, ["b violation refinement Customer"]);
}

#[test]
fn a_payload_may_hold_json_that_rust_cannot() {
    let ir = protocol(
        r#"m(x: double, s: string) from A to B where x > 1e308 && s == "\ufffd";"#,
        "A",
    );
    let line = r#"{"session": "s", "at": 0, "from": "A", "to": "B", "label": "m", "payload": {"x": 1e999, "s": "\ud83d"}}"#;
    assert_eq!(run(&ir, line).0, NONE);
    let negative = line.replace("1e999", "-1e999");
    assert_eq!(run(&ir, &negative).0, ["s violation refinement A"]);
}

#[test]
fn a_line_that_makes_no_sense_is_named() {
    let ir = compile(TRAVEL, "Agent");
    let cases = [
        (
            "[1]",
            "line 2: it is not a JSON object; a trace has one on each line",
        ),
        (r#"{"session": "s"}"#, "line 2: it has no `at`"),
        (
            r#"{"at": 1, "label": "x"}"#,
            "line 2: a message needs `from`, `to` and `label`",
        ),
        (
            r#"{"at": 1, "failed": "definite"}"#,
            "line 2: it ends a call, and has no `call`",
        ),
        (
            r#"{"at": 1e300}"#,
            "line 2: `at` is too large: it counts seconds, up to 9e9",
        ),
        (
            r#"{"at": 1, "from": "Custmer", "to": "Agent", "label": "search"}"#,
            r#"line 2: "Custmer" is no role of Travel, which has Customer, Agent, Provider"#,
        ),
    ];
    for (line, cause) in cases {
        let trace = format!("{{\"at\": 0}}\n{line}");
        assert_eq!(
            replay(&ir, trace.as_bytes(), Vec::new())
                .unwrap_err()
                .to_string(),
            cause
        );
    }
}

/// The records for messages from A to B, each a call that fails definitely if it ends in `!`.
fn reused_key(labels: &[&str]) -> Vec<String> {
    let ir = protocol("open() from A to B; close() from A to B;", "A");
    let ir = bind(bind(ir, "open", "reopens", &[]), "close", "joins", &[]);
    let trace = labels.iter().enumerate().flat_map(|(call, written)| {
        let label = written.trim_end_matches('!');
        let request =
            json!({"session": "s", "at": 0, "call": call, "from": "A", "to": "B", "label": label});
        let failure = json!({"session": "s", "at": 0, "call": call, "failed": "definite"});
        [request]
            .into_iter()
            .chain((label != *written).then_some(failure))
    });
    run(&ir, &lines(&Vec::from_iter(trace))).0
}

#[test]
fn a_key_whose_opening_failed_may_have_been_opened_elsewhere() {
    assert_eq!(reused_key(&["open!", "close"]), ["s unchecked"]);
}

#[test]
fn an_unchecked_key_is_followed_once_it_is_reopened() {
    assert_eq!(
        reused_key(&["close", "open", "close", "close"]),
        ["s unchecked", "s violation order A"]
    );
}
