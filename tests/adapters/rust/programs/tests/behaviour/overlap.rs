//! Runs, branches, and messages that overtake each other.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::advance;
use upload_client::{self as client, Error, Kind, MemoryNetwork, TimeDelta};
use upload_store::{self as store, choice::AwaitPartOrComplete as Heard};

use crate::Outcome;

type Ends = (client::Endpoint, store::Endpoint);

async fn create() -> Result<(Ends, client::SendPartOrComplete, store::AwaitPartOrComplete), Error> {
    let network = MemoryNetwork::new();
    let client = client::Endpoint::open(&network).await?;
    let store = store::Endpoint::open(&network).await?;
    let asked = client.start().await?.send_create(10).await?;
    let (_, creating) = store.accept().await?.receive().await?;
    let storing = creating.send_created().await?;
    let (_, sending) = asked.receive().await?;
    Ok(((client, store), sending, storing))
}

async fn part(
    state: store::AwaitPartOrComplete,
) -> Result<(store::SendStored, store::AwaitPartOrComplete), Error> {
    match state.receive().await? {
        Heard::Part(_, run, state) => Ok((run, state)),
        Heard::Complete(..) => panic!("no part"),
    }
}

#[tokio::test(start_paused = true)]
async fn runs_overlap_and_branches_join() -> Outcome {
    let (_ends, sending, storing) = create().await?;
    let (one, two) = (
        sending.start_part(1, 4).await?,
        sending.start_part(2, 5).await?,
    );
    let over_quota = sending.start_part(3, 2).await.unwrap_err();
    assert_eq!(over_quota.violation().unwrap().kind, Kind::Refinement);
    let too_soon = sending.send_complete(2).await.unwrap_err();
    assert_eq!(too_soon.error.violation().unwrap().kind, Kind::Order);

    let (first, storing) = part(storing).await?;
    let (second, storing) = part(storing).await?;
    // The first run would allow this number, and the second does not.
    let crossed = second.send_stored(1).await.unwrap_err();
    assert_eq!(crossed.error.violation().unwrap().kind, Kind::Refinement);
    crossed.state.send_stored(2).await?;
    first.send_stored(1).await?;
    assert_eq!(one.receive().await?.0.number, 1);
    assert_eq!(two.receive().await?.0.number, 2);

    let (pinging, pinged) = (too_soon.state.anytime(), storing.anytime());
    let joining = too_soon.state.send_complete(2).await?;
    let Heard::Complete(_, forking) = storing.receive().await? else {
        panic!("no complete")
    };
    let store = tokio::spawn(forking.run::<Error>(
        async |receipt| Ok(receipt.send_receipt(9).await?),
        async |indexed| Ok(indexed.send_indexed().await?),
    ));
    let thanking = joining.run::<Error>(
        async |receipt| Ok(receipt.receive().await?.1),
        async |indexed| Ok(indexed.receive().await?.1),
    );
    thanking.await?.send_thanks().await?;
    store.await??.receive().await?;

    let ping = pinging.start_ping().await?;
    let (_, pong, pinged) = pinged.receive().await?;
    pong.send_pong().await?;
    ping.receive().await?;
    drop(pinging);
    assert_eq!(pinged.receive().await.unwrap_err(), Error::Ended);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn silence_fails_only_the_run_that_waits() -> Outcome {
    let (_ends, sending, storing) = create().await?;
    let one = sending.start_part(1, 1).await?;
    advance(Duration::from_secs(20)).await;
    let two = tokio::spawn(sending.start_part(2, 1).await?.receive());
    let (_first, storing) = part(storing).await?;
    let (second, _storing) = part(storing).await?;
    one.ready().await;
    second.send_stored(2).await?;
    assert_eq!(two.await??.0.number, 2);
    assert_eq!(
        one.receive().await.unwrap_err().violation().unwrap().blame,
        "Store"
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_early_message_waits_and_a_fatal_one_aborts() -> Outcome {
    let network = MemoryNetwork::new();
    let a = relay_a::Endpoint::open(&network).await?;
    let b = relay_b::Endpoint::open(&network).await?;
    let c = relay_c::Endpoint::open(&network).await?;
    let found = Arc::new(Mutex::new(Vec::new()));
    let log = found.clone();
    b.on_violation(move |session, it| log.lock().unwrap().push((session.to_owned(), it.kind)));

    let first = a.join("s").await?.send_start(TimeDelta::seconds(2)).await?;
    let (_, second) = b.accept().await?.receive().await?;
    let _at_b = second.send_second(5).await?;
    let _at_a = first.send_first(2).await?;
    let (first, at_c) = c.accept().await?.receive().await?;
    let (second, at_c) = at_c.receive().await?;
    assert_eq!((first.n, second.m), (2, 5));
    at_c.send_done_to_a(7).await?.send_done_to_b(7).await?;

    let at_a = a.join("t").await?.send_start(TimeDelta::seconds(2)).await?;
    let (_, second) = b.accept().await?.receive().await?;
    let error = second.send_second(0).await.unwrap_err().error;
    assert!(matches!(&error, Error::Aborted { blame, .. } if blame == "B"));
    assert_eq!(*found.lock().unwrap(), [("t".to_owned(), Kind::Refinement)]);
    assert!(matches!(
        at_a.send_first(1).await.unwrap_err().error,
        Error::Aborted { .. }
    ));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_peer_s_refusal_is_undone() -> Outcome {
    let network = MemoryNetwork::new();
    let client = client::Endpoint::open(&network).await?;
    // In the protocol that this store has, `total` starts at 5.
    let ir = include_str!("../../../upload/store/src/ir.json");
    let strict = ir.replacen("\"int\": 0\n", "\"int\": 5\n", 1);
    assert_ne!(ir, strict);
    let store = sessc_adapter::Endpoint::open(&strict, (&network).into()).await?;
    let asked = client.start().await?.send_create(10).await?;
    let (_, creating) = store::AwaitCreate::from(store.accept().await?)
        .receive()
        .await?;
    let _storing = creating.send_created().await?;
    let (_, sending) = asked.receive().await?;
    let refused = sending.start_part(1, 9).await.unwrap_err();
    assert_eq!(refused.violation().unwrap().blame, "Client");
    let _run = sending.start_part(1, 5).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_session_expires_quietly() -> Outcome {
    let network = MemoryNetwork::new();
    let client = calls_client::Endpoint::open(&network).await?;
    let server = calls_server::Endpoint::open(&network).await?;
    let _asked = client.start().await?.send_open(1).await?;
    let (_, opening) = server.accept().await?.receive().await?;
    let open = opening.send_opened().await?;
    assert_eq!(open.receive().await.unwrap_err(), Error::Ended);
    Ok(())
}
