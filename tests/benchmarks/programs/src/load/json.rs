//! The same bookings as JSON over HTTP/1.1.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use crate::Outcome;
use crate::pace::{Player, Times};

const SEARCH: &str = r#"{"origin":"London","destination":"Lisbon"}"#;
const FLIGHTS: &str =
    r#"{"flights":[{"number":"TP1351","price":120},{"number":"BA502","price":145}]}"#;
const SELECT: &str = r#"{"flight":"BA502"}"#;
const BOOK: &str = r#"{"token":"ref-1","card":"4242424242424242"}"#;

pub async fn serve() -> Outcome<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let _ = socket.set_nodelay(true);
            tokio::spawn(Builder::new().serve_connection(TokioIo::new(socket), service_fn(answer)));
        }
    });
    Ok(address)
}

async fn answer(request: Request<Incoming>) -> Outcome<Response<String>> {
    let body = match request.uri().path() {
        "/search" => FLIGHTS,
        "/select" => r#"{"ref":"ref-1"}"#,
        _ => r#"{"confirmation":"booking-1"}"#,
    };
    request.into_body().collect().await?;
    let response = Response::builder().header(CONTENT_TYPE, "application/json");
    Ok(response.body(body.to_owned())?)
}

#[derive(Clone)]
pub struct Client {
    agent: Connection,
    provider: Connection,
}

#[derive(Clone)]
struct Connection(Arc<Mutex<SendRequest<String>>>);

impl Client {
    pub async fn connect(agent: &str, provider: &str) -> Outcome<Client> {
        Ok(Client {
            agent: Connection::open(agent).await?,
            provider: Connection::open(provider).await?,
        })
    }
}

impl Player for Client {
    async fn session(&mut self, id: u64, times: &mut Times) -> Outcome {
        times.of(self.agent.post(id, "/search", SEARCH)).await?;
        times.of(self.agent.post(id, "/select", SELECT)).await?;
        times.of(self.provider.post(id, "/book", BOOK)).await
    }
}

impl Connection {
    async fn open(address: &str) -> Outcome<Connection> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Connection(Arc::new(Mutex::new(sender))))
    }

    async fn post(&self, id: u64, path: &str, body: &str) -> Outcome {
        let request = Request::post(path)
            .header(HOST, "travel")
            .header(CONTENT_TYPE, "application/json")
            .header("x-session-id", id)
            .body(body.to_owned())?;
        let mut sender = self.0.lock().await;
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        match head.status.is_success() {
            true => Ok(()),
            false => Err(format!("{path}: {} {body:?}", head.status).into()),
        }
    }
}
