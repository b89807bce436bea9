//! Awkward names, and a value of every type.

use std::collections::BTreeMap;

use serde_json::json;
use session_import::{self as first, DateTime, Kind, MemoryNetwork, TimeDelta};
use session_import_2 as second;
use session_none as third;

use crate::Outcome;

#[tokio::test(start_paused = true)]
async fn values_arrive_as_they_were_sent() -> Outcome {
    let network = MemoryNetwork::new();
    let one = first::Endpoint::open(&network).await?;
    let two = second::Endpoint::open(&network).await?;
    let three = third::Endpoint::open(&network).await?;

    let class = first::Class {
        int_2: vec![i64::MIN, 9_007_199_254_740_993],
        ..Default::default()
    };
    let state = one.start().await?;
    let quoted = state
        .send_def("\"\"\"*/ {{x}}\\", "", class.clone())
        .await
        .unwrap_err();
    assert_eq!(quoted.error.violation().unwrap().kind, Kind::Refinement);
    let huge = quoted
        .state
        .send_def("x".repeat(4_000_000), "", class.clone())
        .await
        .unwrap_err();
    assert_eq!(huge.error.violation().unwrap().kind, Kind::Payload);
    let state = huge.state.send_def("é\n", "", class.clone()).await?;
    let (def, at_two) = two.accept().await?.receive().await?;
    assert_eq!(
        (&*def.for_value, def.for_value_3.int_2),
        ("é\n", class.int_2)
    );

    let mut record = second::End2 {
        list: BTreeMap::from([("k".to_owned(), vec![0, 255])]),
        datetime: DateTime::from_timestamp(-1, 1).unwrap(),
        after: DateTime::<first::Utc>::MAX_UTC,
    };
    let too_late = at_two
        .send_def2(record.clone(), second::Empty {}, 1, 2)
        .await
        .unwrap_err();
    assert_eq!(too_late.error.violation().unwrap().kind, Kind::Payload);
    record.after = DateTime::UNIX_EPOCH;
    let at_two = too_late
        .state
        .send_def2(record.clone(), second::Empty {}, 1, 2)
        .await?;
    let (def, state) = state.receive().await?;
    assert_eq!(
        (def.fn_value.list, def.fn_value.datetime),
        (record.list, record.datetime)
    );

    let state = state.send_message200(1, "a").await?;
    let at_three = three
        .accept()
        .await?
        .receive()
        .await?
        .1
        .send_message()
        .await?;
    let (thing, wait) = (
        json!({"a": [null, 1.5, u64::MAX]}),
        TimeDelta::milliseconds(-1500),
    );
    let state = state
        .receive()
        .await?
        .1
        .send_violation(thing.clone())
        .await?;
    state.send_timeout(wait, f64::INFINITY, u64::MAX).await?;
    let second::choice::AwaitEnd3OrViolationOrReceive::ViolationMessage(got, _) =
        at_two.receive().await?
    else {
        panic!("another message")
    };
    assert_eq!(got.value_0, thing);
    let third::choice::AwaitEnd2OrTimeoutOrString::Timeout(got, _) = at_three.receive().await?
    else {
        panic!("another message")
    };
    assert_eq!(
        (got.self_value, got.self_value_2, got.yield_value),
        (wait, f64::INFINITY, u64::MAX)
    );
    Ok(())
}
