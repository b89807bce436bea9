//! A travel agent and a provider: ordinary tonic services that trust their callers, and know
//! nothing of sessc.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::proto::agent_server::{Agent, AgentServer};
use crate::proto::provider_server::{Provider, ProviderServer};
use crate::proto::{
    BookReply, BookRequest, Flight, SearchReply, SearchRequest, SelectReply, SelectRequest,
};

pub mod customer;

pub mod proto {
    tonic::include_proto!("travel");
}

pub const GOOD_CARD: &str = "4242424242424242";
pub const DECLINED_CARD: &str = "4000000000000002";
/// The agent never answers a search for this destination.
pub const NOWHERE: &str = "Atlantis";

type Reply<T> = Result<Response<T>, Status>;

/// Both services, each on a free loopback port.
pub struct Services {
    pub agent: SocketAddr,
    pub provider: SocketAddr,
    desk: Arc<Desk>,
}

impl Services {
    /// Serves on the current Tokio runtime, for as long as that lives.
    pub fn start() -> io::Result<Services> {
        let desk = Arc::new(Desk::default());
        let (agent, calls) = listen()?;
        let service = AgentServer::from_arc(desk.clone());
        tokio::spawn(Server::builder().serve_with_incoming(service, calls));
        let (provider, calls) = listen()?;
        let service = ProviderServer::from_arc(desk.clone());
        tokio::spawn(Server::builder().serve_with_incoming(service, calls));
        Ok(Services {
            agent,
            provider,
            desk,
        })
    }

    /// How many calls have reached either service.
    pub fn calls(&self) -> u64 {
        self.desk.calls.load(Ordering::Relaxed)
    }
}

fn listen() -> io::Result<(SocketAddr, TcpIncoming)> {
    let calls = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?.with_nodelay(Some(true));
    Ok((calls.local_addr()?, calls))
}

#[derive(Default)]
struct Desk {
    calls: AtomicU64,
}

impl Desk {
    fn count_call(&self) -> u64 {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }
}

#[tonic::async_trait]
impl Agent for Desk {
    async fn search(&self, request: Request<SearchRequest>) -> Reply<SearchReply> {
        self.count_call();
        if request.get_ref().destination == NOWHERE {
            std::future::pending::<()>().await;
        }
        let flights = [("TP1351", 120), ("BA502", 145)].map(|(number, price)| Flight {
            number: number.to_owned(),
            price,
        });
        Ok(Response::new(SearchReply {
            flights: flights.into(),
        }))
    }

    async fn select(&self, _: Request<SelectRequest>) -> Reply<SelectReply> {
        let r#ref = format!("ref-{}", self.count_call());
        Ok(Response::new(SelectReply { r#ref }))
    }

    async fn expire(&self, _: Request<()>) -> Reply<()> {
        self.count_call();
        Ok(Response::new(()))
    }
}

#[tonic::async_trait]
impl Provider for Desk {
    async fn book(&self, request: Request<BookRequest>) -> Reply<BookReply> {
        let confirmation = format!("booking-{}", self.count_call());
        match request.into_inner().payment {
            Some(payment) if payment.card != DECLINED_CARD => {
                Ok(Response::new(BookReply { confirmation }))
            }
            _ => Err(Status::aborted("the card was declined")),
        }
    }

    async fn release(&self, _: Request<()>) -> Reply<()> {
        self.count_call();
        Ok(Response::new(()))
    }
}
