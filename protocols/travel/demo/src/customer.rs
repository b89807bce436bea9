//! The customer's calls. Each names its booking in the `x-session-id` header.

use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint, Error};
use tonic::{Request, Status};

use crate::proto::agent_client::AgentClient;
use crate::proto::provider_client::ProviderClient;
use crate::proto::{BookRequest, Payment, SearchRequest, SelectRequest};

/// One connection to each service. Clones share them.
#[derive(Clone)]
pub struct Customer {
    agent: Channel,
    provider: Channel,
}

pub struct Booking {
    customer: Customer,
    id: AsciiMetadataValue,
}

impl Customer {
    pub async fn connect(agent: &str, provider: &str) -> Result<Customer, Error> {
        let endpoint = |address| Endpoint::from_shared(format!("http://{address}"));
        Ok(Customer {
            agent: endpoint(agent)?.connect().await?,
            provider: endpoint(provider)?.connect().await?,
        })
    }

    pub fn booking(&self, id: u64) -> Booking {
        Booking {
            customer: self.clone(),
            id: id.into(),
        }
    }
}

impl Booking {
    /// The numbers of the flights on offer.
    pub async fn search(&self, origin: &str, destination: &str) -> Result<Vec<String>, Status> {
        let request = self.request(SearchRequest {
            origin: origin.to_owned(),
            destination: destination.to_owned(),
        });
        let flights = self.agent().search(request).await?.into_inner().flights;
        Ok(flights.into_iter().map(|flight| flight.number).collect())
    }

    /// The token to book with.
    pub async fn select(&self, flight: &str) -> Result<String, Status> {
        let request = self.request(SelectRequest {
            flight: flight.to_owned(),
        });
        Ok(self.agent().select(request).await?.into_inner().r#ref)
    }

    /// The confirmation.
    pub async fn book(&self, token: &str, card: &str) -> Result<String, Status> {
        let request = self.request(BookRequest {
            token: token.to_owned(),
            payment: Some(Payment {
                card: card.to_owned(),
            }),
        });
        let mut provider = ProviderClient::new(self.customer.provider.clone());
        Ok(provider.book(request).await?.into_inner().confirmation)
    }

    pub async fn time_out(&self) -> Result<(), Status> {
        self.agent().expire(self.request(())).await?;
        Ok(())
    }

    fn agent(&self) -> AgentClient<Channel> {
        AgentClient::new(self.customer.agent.clone())
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let metadata = request.metadata_mut();
        metadata.insert("x-session-id", self.id.clone());
        request
    }
}
