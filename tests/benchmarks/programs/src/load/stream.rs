//! A meter that streams readings to a ledger, and waits for the receipt of each.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status, Streaming};

use crate::Outcome;
use crate::pace::{Player, Times};
use proto::ledger_client::LedgerClient;
use proto::ledger_server::{Ledger, LedgerServer};
use proto::{Reading, Receipt};

mod proto {
    tonic::include_proto!("meter");
}

const READINGS_PER_STREAM: i64 = 200;
const SAMPLE_BYTES: usize = 190;

struct Books;

#[tonic::async_trait]
impl Ledger for Books {
    type ReportStream = Pin<Box<dyn Stream<Item = Result<Receipt, Status>> + Send>>;

    async fn report(
        &self,
        request: Request<Streaming<Reading>>,
    ) -> Result<Response<Self::ReportStream>, Status> {
        let confirm = |Reading { total, .. }| Receipt { total };
        let receipts = request.into_inner().map(move |next| next.map(confirm));
        Ok(Response::new(Box::pin(receipts)))
    }
}

pub fn serve() -> Outcome<SocketAddr> {
    let calls = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?.with_nodelay(Some(true));
    let address = calls.local_addr()?;
    tokio::spawn(Server::builder().serve_with_incoming(LedgerServer::new(Books), calls));
    Ok(address)
}

#[derive(Clone)]
pub struct Client(LedgerClient<Channel>);

impl Client {
    pub async fn connect(ledger: &str) -> Outcome<Client> {
        let client = LedgerClient::connect(format!("http://{ledger}")).await?;
        Ok(Client(client))
    }
}

impl Player for Client {
    async fn session(&mut self, id: u64, times: &mut Times) -> Outcome {
        let (readings, sent) = mpsc::unbounded_channel();
        let send = move |total| {
            let samples = vec![0; SAMPLE_BYTES];
            readings.send(Reading { total, samples })
        };
        let mut request = Request::new(UnboundedReceiverStream::new(sent));
        request.metadata_mut().insert("x-session-id", id.into());
        // Before the reply's head is awaited, since nginx holds that until it has a message.
        send(1)?;
        let mut receipts = self.0.report(request).await?.into_inner();
        for total in 1..=READINGS_PER_STREAM {
            let receipt = times.of(receipts.message()).await?;
            receipt.ok_or("the stream ended early")?;
            if total < READINGS_PER_STREAM {
                send(total + 1)?;
            }
        }
        drop(send);
        receipts.message().await?;
        Ok(())
    }
}
