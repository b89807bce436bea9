use std::time::Duration;

use tokio::time::{Instant, advance};
use travel_agent as agent;
use travel_customer::{self as customer, Error, Kind, MemoryNetwork, Network, SessionWire};
use travel_provider as provider;

use crate::Outcome;

struct Roles(customer::Endpoint, agent::Endpoint, provider::Endpoint);

impl Roles {
    async fn open(network: impl Fn() -> Network) -> Result<Roles, Error> {
        Ok(Roles(
            customer::Endpoint::open(network()).await?,
            agent::Endpoint::open(network()).await?,
            provider::Endpoint::open(network()).await?,
        ))
    }

    async fn in_memory() -> Result<Roles, Error> {
        let memory = MemoryNetwork::new();
        Roles::open(|| (&memory).into()).await
    }

    async fn search(&self) -> Result<(customer::AwaitResults, agent::SendResults), Error> {
        let asked = self.0.start().await?.send_search("LHR", "SFO").await?;
        let (search, agent) = self.1.accept().await?.receive().await?;
        assert_eq!((&*search.origin, &*search.destination), ("LHR", "SFO"));
        assert_eq!(asked.session_id(), agent.session_id());
        Ok((asked, agent))
    }

    async fn offer(
        &self,
    ) -> Result<
        (
            customer::SendSelectOrTimeoutToAgent,
            agent::AwaitSelectOrTimeout,
        ),
        Error,
    > {
        let (asked, agent) = self.search().await?;
        let flight = agent::Flight {
            number: "X1".into(),
            price: i64::MAX,
        };
        let agent = agent.send_results(vec![flight]).await?;
        let (results, choosing) = asked.receive().await?;
        assert_eq!(results.flights[0].price, i64::MAX);
        Ok((choosing, agent))
    }

    async fn book(&self) -> Outcome {
        let (choosing, agent) = self.offer().await?;
        let selected = choosing.send_select("X1").await?;
        let agent::choice::AwaitSelectOrTimeout::Select(_, agent) = agent.receive().await? else {
            panic!("no select")
        };
        agent.send_provider_ref("r7").await?;
        let (reference, booking) = selected.receive().await?;

        let refused = booking.send_book("forged", "4242").await.unwrap_err();
        let violation = refused.error.violation().unwrap();
        assert_eq!(
            (violation.kind, &*violation.blame),
            (Kind::Refinement, "Customer")
        );
        assert_eq!(violation.expected, ["book"]);
        assert_eq!(violation.source, "travel.scr:15");
        let booked = refused.state.send_book(reference.ref_value, "4242").await?;

        let heard = self.2.accept().await?.receive().await?;
        let provider::choice::AwaitBookOrTimeout::Book(book, provider) = heard else {
            panic!("no book")
        };
        assert_eq!(book.card, "4242");
        assert_eq!(
            format!("{book:?}"),
            r#"Book { token: "r7", card: <secret> }"#
        );
        provider.send_ok().await?;
        let answer = booked.receive().await?;
        assert!(matches!(
            answer,
            customer::choice::AwaitOkOrError::OkMessage(..)
        ));
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_booking_goes_on_after_a_refused_send() -> Outcome {
    Roles::in_memory().await?.book().await
}

#[tokio::test(flavor = "multi_thread")]
async fn roles_dial_each_other() -> Outcome {
    let listening = || SessionWire::new().listen("127.0.0.1:0");
    let agent = agent::Endpoint::open(listening()).await?;
    let provider = provider::Endpoint::open(listening()).await?;
    let network = SessionWire::new()
        .peer("Agent", agent.address().unwrap().to_string())
        .peer("Provider", provider.address().unwrap().to_string());
    let roles = Roles(customer::Endpoint::open(network).await?, agent, provider);
    for _ in 0..20 {
        roles.book().await?;
    }
    let (asked, agent) = roles.search().await?;
    drop(agent);
    roles.1.close().await;
    let error = asked.receive().await.unwrap_err();
    assert!(matches!(error, Error::Aborted { blame, .. } if blame == "Agent"));
    Ok(())
}

#[tokio::test]
async fn roles_meet_through_the_broker() -> Outcome {
    let network = SessionWire::new()
        .listen("127.0.0.1:0")
        .broker(std::env::var("BROKER")?);
    Roles::open(|| network.clone().into()).await?.book().await
}

#[tokio::test]
async fn a_misspelt_peer_is_named() {
    let network = SessionWire::new().peer("agent", "127.0.0.1:1");
    let error = customer::Endpoint::open(network).await.err().unwrap();
    assert_eq!(
        error.to_string(),
        "agent is no peer of Customer, which talks to Agent, Provider"
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_refused_until_its_time() -> Outcome {
    let roles = Roles::in_memory().await?;
    let (choosing, agent) = roles.offer().await?;
    let start = Instant::now();
    let early = choosing.send_timeout_to_agent().await.unwrap_err();
    assert_eq!(early.error.violation().unwrap().kind, Kind::Timing);
    early.state.wait_for_timeout_to_agent().await;
    assert_eq!(start.elapsed().as_secs(), 360);

    let late = early.state.send_select("X1").await.unwrap_err();
    assert_eq!(late.error.violation().unwrap().kind, Kind::Timing);
    let state = late.state.send_timeout_to_agent().await?;
    state.send_timeout_to_provider().await?;
    let heard = agent.receive().await?;
    assert!(matches!(
        heard,
        agent::choice::AwaitSelectOrTimeout::Timeout(..)
    ));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn silence_blames_the_role_that_was_due() -> Outcome {
    let roles = Roles::in_memory().await?;
    let (asked, agent) = roles.search().await?;
    let start = Instant::now();
    let error = asked.receive().await.unwrap_err();
    let violation = error.violation().unwrap();
    assert_eq!((violation.kind, &*violation.blame), (Kind::Timing, "Agent"));
    assert_eq!(start.elapsed().as_secs(), 6, "five, and the tolerance");

    advance(Duration::from_secs(1)).await;
    let error = agent.send_results(Vec::new()).await.unwrap_err().error;
    assert!(matches!(error, Error::Aborted { blame, .. } if blame == "Agent"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_endpoint_fails_its_sessions() -> Outcome {
    let roles = Roles::in_memory().await?;
    let (_choosing, agent) = roles.offer().await?;
    let waiting = tokio::spawn(agent.receive());
    tokio::task::yield_now().await;
    drop(roles.1);
    assert_eq!(
        waiting.await?.unwrap_err().to_string(),
        "the endpoint is closed"
    );
    Ok(())
}
