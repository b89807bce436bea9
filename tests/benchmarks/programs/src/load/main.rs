//! Both ends of the benchmark's traffic.

mod grpc;
mod json;
mod pace;
mod stream;

use clap::{Args, Parser, ValueEnum};
use serde_json::json;
use travel_demo::Services;

use pace::Pace;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
enum Command {
    /// Print the services' addresses, and serve until killed
    Serve,
    /// Play good sessions, print how long their calls took, and fail if any call does
    Play(Play),
}

#[derive(Args)]
struct Play {
    traffic: Traffic,
    /// The agent's and the provider's, or the ledger's
    #[arg(required = true)]
    addresses: Vec<String>,
    /// Each booking goes on from the search that was made this many sessions before
    #[arg(long, default_value_t = 0)]
    lag: u64,
    #[command(flatten)]
    pace: Pace,
}

#[derive(Clone, Copy, ValueEnum)]
enum Traffic {
    /// Bookings of three gRPC calls
    Grpc,
    /// Only the first call of each
    Searches,
    /// Bookings of three HTTP/1.1 calls
    Json,
    /// Streams of readings
    Stream,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    match Command::parse() {
        Command::Serve => serve().await,
        Command::Play(options) => play(options).await,
    }
}

async fn serve() -> Outcome {
    let Services {
        agent, provider, ..
    } = Services::start()?;
    let addresses = json!({
        "grpc": {"Agent": agent, "Provider": provider},
        "json": {"Agent": json::serve().await?, "Provider": json::serve().await?},
        "stream": {"Ledger": stream::serve()?},
    });
    println!("{addresses}");
    std::future::pending().await
}

async fn play(options: Play) -> Outcome {
    let (pace, lag) = (options.pace, options.lag);
    let report = match (options.traffic, &options.addresses[..]) {
        (traffic @ (Traffic::Grpc | Traffic::Searches), [agent, provider]) => {
            let books = matches!(traffic, Traffic::Grpc);
            pace.play(async || grpc::Client::connect(agent, provider, lag, books).await)
                .await?
        }
        (Traffic::Json, [agent, provider]) => {
            pace.play(async || json::Client::connect(agent, provider).await)
                .await?
        }
        (Traffic::Stream, [ledger]) => {
            pace.play(async || stream::Client::connect(ledger).await)
                .await?
        }
        _ => return Err("that traffic takes another number of addresses".into()),
    };
    println!("{report}");
    Ok(())
}
