//! The bookings. Any verdict other than the one that a scene expects fails the demo.

use std::fmt::Debug;

use tonic::{Code, Status};
use travel_demo::customer::Customer;
use travel_demo::{DECLINED_CARD, GOOD_CARD, NOWHERE, Services};

use crate::Result;
use crate::proxies::Proxy;

pub async fn play(customer: &Customer, proxy: &mut Proxy, services: &Services) -> Result {
    let mut referee = Referee { proxy, services };

    println!("\nA good booking");
    let trip = customer.booking(1);
    passes("search London to Lisbon", trip.search("London", "Lisbon")).await?;
    let token = passes("select TP1351", trip.select("TP1351")).await?;
    passes("book with the agent's token", trip.book(&token, GOOD_CARD)).await?;

    println!("\nA careless customer: each mistake is refused, and the corrected call passes");
    let trip = customer.booking(2);
    let call = trip.book("ref-0", GOOD_CARD);
    referee.refuses("book before searching", call).await?;
    let call = trip.search("Oslo", "Oslo");
    referee.refuses("search Oslo to Oslo", call).await?;
    passes("search Oslo to Lisbon", trip.search("Oslo", "Lisbon")).await?;
    let call = trip.time_out();
    referee
        .refuses("time out with six minutes left", call)
        .await?;
    let call = trip.select("XX999");
    referee.refuses("select XX999, never offered", call).await?;
    let token = passes("select BA502", trip.select("BA502")).await?;
    let call = trip.book("forged", GOOD_CARD);
    referee.refuses("book with a forged token", call).await?;
    passes("book with the agent's token", trip.book(&token, GOOD_CARD)).await?;
    let call = trip.book(&token, GOOD_CARD);
    referee.refuses("book a second time", call).await?;

    println!("\nA declined card: the protocol allows for it, so it is no violation");
    let trip = customer.booking(3);
    passes("search Rome to Lisbon", trip.search("Rome", "Lisbon")).await?;
    let token = passes("select TP1351", trip.select("TP1351")).await?;
    match trip.book(&token, DECLINED_CARD).await {
        Err(status) if status.code() == Code::Aborted => {
            show("passed", "book", format!("ABORTED: {}", status.message()));
        }
        other => return Err(format!("expected the provider's refusal, got {other:?}").into()),
    }

    println!("\nA silent agent: it has five seconds to answer");
    let trip = customer.booking(4);
    show("waiting", "search Rome to Atlantis", String::new());
    tokio::select! {
        answer = trip.search("Rome", NOWHERE) => Err(format!("expected silence, got {answer:?}").into()),
        verdict = referee.verdict() => {
            show("REPORTED", "no results", verdict?);
            Ok(())
        }
    }
}

struct Referee<'a> {
    proxy: &'a mut Proxy,
    services: &'a Services,
}

async fn passes<T: Debug>(what: &str, call: impl Future<Output = Answer<T>>) -> Result<T> {
    let answer = call.await.map_err(|status| format!("{what}: {status}"))?;
    show("passed", what, format!("{answer:?}"));
    Ok(answer)
}

type Answer<T> = std::result::Result<T, Status>;

impl Referee<'_> {
    async fn refuses<T: Debug>(
        &mut self,
        what: &str,
        call: impl Future<Output = Answer<T>>,
    ) -> Result {
        let calls = self.services.calls();
        match call.await {
            _ if self.services.calls() != calls => {
                Err(format!("{what}: it reached a service").into())
            }
            Err(status) if status.code() == Code::FailedPrecondition => {
                show("REFUSED", what, self.verdict().await?);
                println!("{:13}{}", "", status.message());
                Ok(())
            }
            other => Err(format!("{what}: expected a refusal, got {other:?}").into()),
        }
    }

    async fn verdict(&mut self) -> Result<String> {
        let record = self.proxy.next_record("violation").await?;
        let [kind, blame] = ["kind", "blame"].map(|key| record[key].as_str().unwrap_or("?"));
        Ok(format!("{kind} violation by {blame}"))
    }
}

fn show(verdict: &str, what: &str, detail: String) {
    println!("{}", format!("  {verdict:9}{what:33}{detail}").trim_end());
}
