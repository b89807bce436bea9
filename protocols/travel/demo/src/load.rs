//! Both ends of the benchmark's traffic.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use tokio::task::JoinSet;
use tonic::Status;
use travel_demo::customer::{Booking, Customer};
use travel_demo::{GOOD_CARD, Services};

#[derive(Parser)]
enum Command {
    /// Print the agent's and the provider's address, and serve until killed
    Serve,
    /// Make good bookings of three calls each, and fail if any call does
    Book {
        agent: String,
        provider: String,
        /// To each service
        connections: usize,
        /// Calls at once for each connection
        streams: usize,
        /// The session key of the first booking
        first: u64,
        bookings: u64,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    match Command::parse() {
        Command::Serve => {
            let services = Services::start()?;
            println!("{} {}", services.agent, services.provider);
            std::future::pending().await
        }
        Command::Book {
            agent,
            provider,
            connections,
            streams,
            first,
            bookings,
        } => {
            let next = Arc::new(AtomicU64::new(first));
            let mut tasks = JoinSet::new();
            for _ in 0..connections {
                let customer = Customer::connect(&agent, &provider).await?;
                for _ in 0..streams {
                    tasks.spawn(book_until(first + bookings, next.clone(), customer.clone()));
                }
            }
            Ok(tasks
                .join_all()
                .await
                .into_iter()
                .collect::<Result<(), _>>()?)
        }
    }
}

async fn book_until(end: u64, next: Arc<AtomicU64>, customer: Customer) -> Result<(), Status> {
    loop {
        match next.fetch_add(1, Ordering::Relaxed) {
            id if id < end => book(customer.booking(id)).await?,
            _ => return Ok(()),
        }
    }
}

async fn book(trip: Booking) -> Result<(), Status> {
    trip.search("London", "Lisbon").await?;
    let token = trip.select("BA502").await?;
    trip.book(&token, GOOD_CARD).await.map(drop)
}
