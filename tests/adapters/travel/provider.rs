//! Plays Provider in travel, from its generated crate: `provider LISTEN_OR_- [ROLE=ADDRESS…]`.
//!
//! It prints `ready` with its address, and then a line for each session.

use travel_provider::{AwaitBookOrTimeout, End, Endpoint, Error, SessionWire, choice};

async fn play(state: AwaitBookOrTimeout) -> Result<(End, String), Error> {
    Ok(match state.receive().await? {
        choice::AwaitBookOrTimeout::Book(book, state) if book.card.starts_with('4') => {
            (state.send_ok().await?, format!("booked {}", book.token))
        }
        choice::AwaitBookOrTimeout::Book(book, state) => {
            let end = state.send_error("card declined").await?;
            (end, format!("declined {}", book.token))
        }
        choice::AwaitBookOrTimeout::Timeout(_, end) => (end, "released".to_owned()),
    })
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut network = SessionWire::new();
    for argument in std::env::args().skip(1) {
        network = match argument.split_once('=') {
            Some(("broker", address)) => network.broker(address),
            Some(("ca", file)) => network.ca(file).client_ca(file),
            Some(("certificate", file)) => network.certificate(file, file),
            Some(("customer", name)) => network.identity("Customer", name),
            Some((role, address)) => network.peer(role, address),
            None if argument == "-" => network,
            None => network.listen(argument),
        };
    }
    let endpoint = Endpoint::open(network).await?;
    let address = endpoint.address().map(|address| address.to_string());
    println!("ready {}", address.as_deref().unwrap_or("-"));
    loop {
        let session = endpoint.accept().await?;
        tokio::spawn(async {
            match play(session).await {
                Ok((_, outcome)) => println!("{outcome}"),
                Err(error) => println!("failed: {error}"),
            }
        });
    }
}
