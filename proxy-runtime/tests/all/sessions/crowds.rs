//! More sessions than the table keeps unpacked.

use serde_json::{Value as Json, json};
use sessc_proxy_runtime::trace::replay;

use super::play::{TRAVEL, compile};

const SESSIONS: usize = 5000;

#[test]
fn a_session_among_thousands_keeps_its_values_its_deadline_and_its_end() {
    let mut trace = String::new();
    let mut say = |key: usize, at: u32, [from, to, label]: [&str; 3], payload: Json| {
        let line = json!({"session": key, "at": at, "from": from, "to": to, "label": label, "payload": payload});
        trace += &format!("{line}\n");
    };
    let [search, select] = ["search", "select"].map(|label| ["Customer", "Agent", label]);
    let [results, reference] = ["results", "providerRef"].map(|label| ["Agent", "Customer", label]);
    let book = ["Customer", "Provider", "book"];
    for key in 0..SESSIONS {
        say(key, 0, search, json!({"origin": "A", "destination": "B"}));
    }
    // Session 0 gets no answer, and session 1 gets one that is too large to pack.
    for key in 1..SESSIONS {
        let others = (0..if key == 1 { 1000 } else { 1 }).map(|n| format!("other{n}"));
        let numbers = others.chain([format!("F{key}")]);
        let flights: Vec<_> = numbers.map(|number| json!({"number": number})).collect();
        say(key, 1, results, json!({"flights": flights}));
    }
    say(2, 10, select, json!({"flight": "F3"}));
    for key in 1..SESSIONS {
        say(key, 10, select, json!({"flight": format!("F{key}")}));
    }
    say(3, 11, reference, json!({"ref": "r"}));
    say(3, 11, book, json!({"token": "r"}));
    say(3, 11, ["Provider", "Customer", "ok"], json!({}));
    say(3, 12, select, json!({"flight": "F3"}));
    say(3, 12, book, json!({"token": "r"}));

    let mut records = Vec::new();
    replay(&compile(TRAVEL, "Customer"), trace.as_bytes(), &mut records).unwrap();
    let records = serde_json::Deserializer::from_slice(&records).into_iter::<Json>();
    let faults = records.map(Result::unwrap);
    let faults: Vec<_> = faults
        .map(|it| json!([it["session"], it["kind"], it["label"]]))
        .collect();
    assert_eq!(
        faults,
        [
            json!(["0", "timing", "results"]),
            json!(["2", "refinement", "select"]),
            json!(["3", "order", "book"]),
        ]
    );
}
