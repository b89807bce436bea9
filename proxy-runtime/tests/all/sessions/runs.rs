use serde_json::json;
use sessc_ir::session::Phase;

use super::play::{NONE, Play, bind, protocol};

fn upload() -> Play {
    let body = r#"var etags: map<int, string> = {} limit 10000;
        many {
          part(n: int) from A to B set etags[n] = "";
          stored(etag: string) from B to A where etag != "" set etags[n] = etag;
        }
        complete(all: map<int, string>) from A to B where all == etags;"#;
    Play::new(bind(protocol(body, "A"), "part", "", &["stored"]))
}

fn complete(play: &Play, parts: impl IntoIterator<Item = u64>) -> String {
    let all: serde_json::Map<_, _> = parts
        .into_iter()
        .map(|n| (n.to_string(), format!("e{n}").into()))
        .collect();
    play.would("complete", json!({"all": all}))
}

#[test]
fn each_run_has_its_own_values_and_undoing_one_leaves_the_others() {
    let mut play = upload();
    for n in 1..=3 {
        play.passes(n, "part", json!({"n": n}));
    }
    play.passes(3, "stored", json!({"etag": "e3"}));
    play.undo(2);
    play.passes(1, "stored", json!({"etag": "e1"}));
    assert_eq!(complete(&play, [1, 3]), "pass");
    assert_eq!(complete(&play, [1, 2, 3]), "refinement A");
}

#[test]
fn forty_calls_lost_at_once_and_retried_raise_no_alarm() {
    let mut play = upload();
    for n in 1..=40 {
        play.keyed(n).passes(n, "part", json!({"n": n}));
    }
    (1..=40).for_each(|n| play.lose(n));
    for n in 1..=40 {
        play.keyed(n).passes(100 + n, "part", json!({"n": n}));
        play.passes(100 + n, "stored", json!({"etag": format!("e{n}")}));
    }
    assert_eq!(complete(&play, 1..=40), "pass");
    assert_eq!(complete(&play, 1..=39), "refinement A");
}

#[test]
fn forty_calls_lost_and_sent_again_with_no_retry_key_raise_no_alarm() {
    let mut play = upload();
    for n in 1..=40 {
        play.passes(n, "part", json!({"n": n}));
    }
    (1..=40).for_each(|n| play.lose(n));
    for n in 1..=200 {
        play.passes(100 + n, "part", json!({"n": n}));
        play.passes(100 + n, "stored", json!({"etag": format!("e{n}")}));
    }
    assert_eq!(complete(&play, 1..=200), "pass");
    assert_eq!(complete(&play, 1..=199), "refinement A");
}

#[test]
fn a_run_may_finish_after_the_protocol_has_moved_on_but_not_start() {
    let ir = protocol(
        "many { ask() from A to B; tell() from B to A; } stop() from A to B;",
        "A",
    );
    let mut play = Play::new(bind(ir, "ask", "", &["tell"]));
    play.passes(1, "ask", json!({}));
    play.passes(0, "stop", json!({}));
    assert_eq!(play.would("ask", json!({})), "order A");
    assert_eq!(play.phase(), Phase::Open);
    play.passes(1, "tell", json!({}));
    assert_eq!(play.phase(), Phase::Ended);
}

#[test]
fn cancelled_long_polls_leave_nothing_behind() {
    let ir = protocol(
        "many { poll() from A to B; task() from B to A; } stop() from A to B;",
        "A",
    );
    let mut play = Play::new(bind(ir, "poll", "", &["task"]));
    for call in 1..=500 {
        play.passes(call, "poll", json!({}));
    }
    (1..=500).for_each(|call| play.lose(call));
    play.passes(0, "stop", json!({}));
    assert_eq!(play.phase(), Phase::Ended);
}

#[test]
fn each_run_has_its_own_deadline() {
    let body = "many { ask() from A to B; tell() from B to A within 2s; } stop() from A to B;";
    let mut play = Play::new(bind(protocol(body, "B"), "ask", "", &["tell"]));
    for call in 1..=3 {
        play.at(call as f64 / 10.0).passes(call, "ask", json!({}));
    }
    play.passes(2, "tell", json!({}));
    assert_eq!(play.at(2.1).records(), NONE);
    assert_eq!(play.at(2.25).records(), ["timing B"]);
    assert_eq!(play.at(9.0).records(), ["timing B"]);
}

#[test]
fn a_message_with_no_call_finds_its_run_by_its_guard() {
    let body = "many { ask(id: int) from A to B; tell(of: int) from B to A where of == id; } stop() from A to B;";
    let mut play = Play::new(protocol(body, "A"));
    for id in 1..=50 {
        play.passes(0, "ask", json!({"id": id}));
    }
    for of in (1..=50).rev() {
        play.passes(0, "tell", json!({"of": of}));
        assert_ne!(play.would("tell", json!({"of": of})), "pass");
    }
}

#[test]
fn branches_interleave_and_all_finish_before_the_protocol_goes_on() {
    let body = "par { a(x: int) from A to B; b() from B to A; } and { c() from A to B; }
        d(y: int) from A to B where y == x;";
    let mut play = Play::new(protocol(body, "A"));
    play.passes(0, "c", json!({}));
    play.passes(0, "a", json!({"x": 4}));
    assert_eq!(play.would("d", json!({"y": 4})), "order A");
    play.passes(0, "b", json!({}));
    assert_eq!(play.would("d", json!({"y": 5})), "refinement A");
    play.passes(0, "d", json!({"y": 4}));
    assert_eq!(play.phase(), Phase::Ended);
}

#[test]
fn a_later_call_finds_its_run_by_a_field() {
    let body = "many {
                  submit(job: int) from A to B;
                  finished(id: int) from B to A within 10s where id == job;
                }
                close() from A to B after runs;";
    let ir = bind(
        bind(protocol(body, "A"), "submit", "", &[]),
        "finished",
        "",
        &[],
    );
    let mut play = Play::new(ir);
    for job in 1..=3 {
        play.at(job as f64)
            .passes(job, "submit", json!({"job": job}));
        play.acknowledge(job);
    }
    play.passes(4, "finished", json!({"id": 3}));
    play.passes(5, "finished", json!({"id": 1}));
    assert_eq!(play.would("finished", json!({"id": 3})), "refinement B");
    assert_eq!(play.would("close", json!({})), "order A");
    let mut silent = play.clone();
    assert!(silent.at(12.9).records().is_empty());
    assert_eq!(silent.at(13.1).records(), ["timing B"]);
    play.passes(6, "finished", json!({"id": 2}));
    play.passes(7, "close", json!({}));
}
