//! The messages of `proto/sessc/v1/`, which says what their fields mean. A test keeps the two equal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const LINK: &str = "/sessc.v1.SessionWire/Link";
pub const REGISTER: &str = "/sessc.v1.Broker/Register";
pub const WITHDRAW: &str = "/sessc.v1.Broker/Withdraw";
pub const JOIN: &str = "/sessc.v1.Broker/Join";

pub const MAX_ENDPOINT_BYTES: usize = 128;
pub const MAX_SESSION_BYTES: usize = 4096;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(oneof = "Kind", tags = "1, 2, 3")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Kind {
    #[prost(message, tag = "1")]
    Hello(Hello),
    #[prost(message, tag = "2")]
    Envelope(Envelope),
    #[prost(message, tag = "3")]
    Receipt(Receipt),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Hello {
    #[prost(string, tag = "1")]
    pub protocol: String,
    #[prost(string, tag = "2")]
    pub from: String,
    #[prost(string, tag = "3")]
    pub to: String,
    #[prost(string, tag = "4")]
    pub endpoint: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Envelope {
    #[prost(string, tag = "1")]
    pub session: String,
    #[prost(uint64, tag = "2")]
    pub run: u64,
    #[prost(string, tag = "3")]
    pub from: String,
    #[prost(string, tag = "4")]
    pub to: String,
    #[prost(uint64, tag = "5")]
    pub sequence: u64,
    #[prost(string, tag = "6")]
    pub label: String,
    #[prost(string, tag = "7")]
    pub payload: String,
    #[prost(message, optional, tag = "8")]
    pub close: Option<Close>,
    #[prost(btree_map = "string, string", tag = "9")]
    pub peers: BTreeMap<String, String>,
    #[prost(uint32, tag = "10")]
    pub timeout_ms: u32,
}

#[derive(Clone, PartialEq, prost::Message, Serialize, Deserialize)]
pub struct Close {
    #[prost(string, tag = "1")]
    pub blame: String,
    #[prost(string, tag = "2")]
    pub reason: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Receipt {
    #[prost(string, tag = "1")]
    pub session: String,
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    #[prost(bool, tag = "3")]
    pub held: bool,
    #[prost(message, optional, tag = "4")]
    pub refusal: Option<Refusal>,
}

#[derive(Clone, PartialEq, prost::Message, Serialize, Deserialize)]
pub struct Refusal {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub blame: String,
    #[prost(string, repeated, tag = "3")]
    pub expected: Vec<String>,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(string, tag = "5")]
    pub source: String,
    #[prost(bool, tag = "6")]
    pub retryable: bool,
    #[prost(bool, tag = "7")]
    pub indefinite: bool,
    #[prost(bool, tag = "8")]
    pub aborted: bool,
    #[prost(uint32, tag = "9")]
    pub code: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Party {
    #[prost(string, tag = "1")]
    pub protocol: String,
    #[prost(string, tag = "2")]
    pub role: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, tag = "4")]
    pub address: String,
    #[prost(string, tag = "5")]
    pub outline: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Lease {
    #[prost(uint32, tag = "1")]
    pub ttl_ms: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Withdrawn {}

#[derive(Clone, PartialEq, prost::Message)]
pub struct JoinRequest {
    #[prost(message, optional, tag = "1")]
    pub party: Option<Party>,
    #[prost(string, tag = "2")]
    pub session: String,
    #[prost(bool, tag = "3")]
    pub replace_lapsed: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Session {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub peers: BTreeMap<String, String>,
}

impl From<Kind> for Frame {
    fn from(kind: Kind) -> Frame {
        Frame { kind: Some(kind) }
    }
}
