//! The tower layer, around tonic programs that know nothing of the protocol.

use std::io::sink;

use futures_util::{StreamExt, stream, stream::BoxStream};
use tonic::service::Routes;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Code, Request, Response, Status, Streaming};
use tower_layer::Layer;
use travel_provider::{GrpcLayer, Kind, Violation};

use crate::Outcome;

#[allow(dead_code)]
mod api {
    tonic::include_proto!("travel");
    tonic::include_proto!("tally");
}

struct Service;

#[tonic::async_trait]
impl api::provider_server::Provider for Service {
    async fn book(
        &self,
        request: Request<api::BookRequest>,
    ) -> Result<Response<api::BookReply>, Status> {
        match &*request.get_ref().token {
            "unknown" => Err(Status::not_found("no such token")),
            _ => Ok(Response::new(api::BookReply::default())),
        }
    }

    async fn release(&self, _: Request<()>) -> Result<Response<()>, Status> {
        Ok(Response::new(()))
    }
}

#[tonic::async_trait]
impl api::counter_server::Counter for Service {
    type CountStream = BoxStream<'static, Result<api::Sum, Status>>;

    async fn count(
        &self,
        steps: Request<Streaming<api::Step>>,
    ) -> Result<Response<Self::CountStream>, Status> {
        let sums = steps
            .into_inner()
            .map(|step| Ok(api::Sum { total: step?.n }));
        Ok(Response::new(Box::pin(sums)))
    }
}

async fn serve(layer: Option<GrpcLayer>) -> Result<Channel, Box<dyn std::error::Error>> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let address = format!("http://{}", incoming.local_addr()?);
    let routes = Routes::new(api::provider_server::ProviderServer::new(Service))
        .add_service(api::counter_server::CounterServer::new(Service));
    match layer {
        Some(layer) => tokio::spawn(
            Server::builder()
                .layer(layer)
                .add_routes(routes)
                .serve_with_incoming(incoming),
        ),
        None => tokio::spawn(
            Server::builder()
                .add_routes(routes)
                .serve_with_incoming(incoming),
        ),
    };
    Ok(Channel::from_shared(address)?.connect().await?)
}

fn booking(token: &str) -> Request<api::BookRequest> {
    let mut request = Request::new(api::BookRequest {
        token: token.into(),
        payment: None,
    });
    request
        .metadata_mut()
        .insert("x-session-id", "s1".parse().unwrap());
    request
}

#[tokio::test]
async fn a_server_refuses_a_second_booking() -> Outcome {
    let layer = travel_provider::grpc_monitor(sink())?.server_layer()?;
    let mut client = api::provider_client::ProviderClient::new(serve(Some(layer)).await?);
    let undone = client.book(booking("unknown")).await.unwrap_err();
    assert_eq!(
        (undone.code(), Violation::from_status(&undone)),
        (Code::NotFound, None)
    );
    client.book(booking("t")).await?;
    let refused = client.book(booking("t")).await.unwrap_err();
    assert_eq!(refused.code(), Code::FailedPrecondition);
    assert_eq!(refused.metadata().get("sessc-refused").unwrap(), "request");
    let violation = Violation::from_status(&refused).unwrap();
    assert_eq!(
        (violation.kind, &*violation.blame, &*violation.label),
        (Kind::Order, "Customer", "book")
    );
    Ok(())
}

#[tokio::test]
async fn a_client_cannot_book_before_it_searches() -> Outcome {
    let monitor = travel_customer::grpc_monitor(sink())?;
    assert!(monitor.server_layer().is_err());
    let channel = monitor.client_layer("Provider")?.layer(serve(None).await?);
    let refused = api::provider_client::ProviderClient::new(channel)
        .book(booking("t"))
        .await;
    assert_eq!(
        Violation::from_status(&refused.unwrap_err())
            .unwrap()
            .expected,
        ["search"]
    );
    Ok(())
}

/// Sends each step once it has the sum before it. Gives the sums, and the status if it is an error.
macro_rules! count {
    ($channel:expr, $steps:expr) => {{
        let (sender, queue) = tokio::sync::mpsc::unbounded_channel();
        let steps = stream::unfold(queue, async |mut queue| Some((queue.recv().await?, queue)));
        let mut client = api::counter_client::CounterClient::new($channel.clone());
        let mut replies = client.count(steps).await?.into_inner();
        let (mut sums, mut failure) = (Vec::new(), None);
        for n in $steps {
            sender.send(api::Step { n })?;
            match replies.message().await {
                Ok(sum) => sums.push(sum.unwrap().total),
                Err(status) => {
                    failure = Some((
                        status.code(),
                        Violation::from_status(&status).map(|it| it.blame),
                    ))
                }
            }
        }
        drop(sender);
        assert!(failure.is_some() || replies.message().await?.is_none());
        (sums, failure)
    }};
}

#[tokio::test]
async fn each_message_of_a_stream_is_judged_at_either_end() -> Outcome {
    let at_server = serve(Some(tally_counter::grpc_monitor(sink())?.server_layer()?)).await?;
    let at_client = tally_client::grpc_monitor(sink())?.client_layer("Counter")?;
    let at_client = at_client.layer(serve(None).await?);
    let blames = |code, role: &str| Some((code, Some(role.to_owned())));
    for (steps, expected) in [
        (vec![1, 2], (vec![1, 2], None)),
        (
            vec![1, 0],
            (vec![1], blames(Code::FailedPrecondition, "Client")),
        ),
        (vec![1, 100], (vec![1], blames(Code::Internal, "Counter"))),
    ] {
        assert_eq!(count!(at_server, steps.clone()), expected);
        assert_eq!(count!(at_client, steps), expected);
    }
    Ok(())
}
