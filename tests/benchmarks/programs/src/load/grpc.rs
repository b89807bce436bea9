//! The travel demo's customer.

use travel_demo::GOOD_CARD;
use travel_demo::customer::Customer;

use crate::Outcome;
use crate::pace::{Player, Times};

#[derive(Clone)]
pub struct Client {
    customer: Customer,
    lag: u64,
    books: bool,
}

impl Client {
    pub async fn connect(agent: &str, provider: &str, lag: u64, books: bool) -> Outcome<Client> {
        let customer = Customer::connect(agent, provider).await?;
        Ok(Client {
            customer,
            lag,
            books,
        })
    }
}

impl Player for Client {
    async fn session(&mut self, id: u64, times: &mut Times) -> Outcome {
        let trip = self.customer.booking(id);
        times.of(trip.search("London", "Lisbon")).await?;
        if self.books {
            let trip = self.customer.booking(id - self.lag);
            let token = times.of(trip.select("BA502")).await?;
            times.of(trip.book(&token, GOOD_CARD)).await?;
        }
        Ok(())
    }
}
