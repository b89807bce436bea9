//! Starts sessions, as fast as they end or at a fixed rate, and times their calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Outcome;

#[derive(Args)]
pub struct Pace {
    /// To each service
    #[arg(long)]
    connections: usize,
    /// Sessions at once on each connection
    #[arg(long)]
    streams: usize,
    /// The key of the first session
    #[arg(long)]
    first: u64,
    #[arg(long)]
    sessions: u64,
    /// Start this many sessions a second, whether or not earlier ones have ended
    #[arg(long)]
    rate: Option<f64>,
}

/// A connection to each service. Clones share them.
pub trait Player: Clone + Send + 'static {
    fn session(&mut self, id: u64, times: &mut Times) -> impl Future<Output = Outcome> + Send;
}

#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub async fn of<T>(&mut self, call: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = call.await;
        self.0.push(start.elapsed());
        result
    }
}

impl Pace {
    pub async fn play<P: Player>(&self, connect: impl AsyncFn() -> Outcome<P>) -> Outcome<Value> {
        let mut players = Vec::new();
        for _ in 0..self.connections {
            players.push(connect().await?);
        }
        let start = Instant::now();
        let tasks = match self.rate {
            Some(rate) => self.at_rate(&players, rate).await,
            None => self.flat_out(&players),
        };
        let mut times = Vec::new();
        for task in tasks.join_all().await {
            times.extend(task?.0);
        }
        let seconds = start.elapsed().as_secs_f64();
        times.sort_unstable();
        let micros = |percent: usize| {
            let time = times.get(times.len() * percent / 100);
            time.map(|time| time.as_secs_f64() * 1e6)
        };
        Ok(json!({"calls": times.len(), "seconds": seconds, "p50": micros(50), "p99": micros(99)}))
    }

    fn flat_out(&self, players: &[impl Player]) -> JoinSet<Outcome<Times>> {
        let (next, end) = (
            Arc::new(AtomicU64::new(self.first)),
            self.first + self.sessions,
        );
        let each = players.iter().cycle().take(players.len() * self.streams);
        each.cloned()
            .map(|mut player| {
                let next = next.clone();
                async move {
                    let mut times = Times::default();
                    while let id = next.fetch_add(1, Ordering::Relaxed)
                        && id < end
                    {
                        player.session(id, &mut times).await?;
                    }
                    Ok(times)
                }
            })
            .collect()
    }

    async fn at_rate(&self, players: &[impl Player], rate: f64) -> JoinSet<Outcome<Times>> {
        let (start, mut tasks) = (tokio::time::Instant::now(), JoinSet::new());
        for (count, mut player) in (0..self.sessions).zip(players.iter().cycle().cloned()) {
            tokio::time::sleep_until(start + Duration::from_secs_f64(count as f64 / rate)).await;
            let id = self.first + count;
            tasks.spawn(async move {
                let mut times = Times::default();
                player.session(id, &mut times).await.map(|()| times)
            });
        }
        tasks
    }
}
