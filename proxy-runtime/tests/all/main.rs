//! A proxy between scripted peers on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod codecs;
mod consequences;
mod fuzzing;
mod grpc_streams;
mod grpc_unary;
mod http_wire;
mod lifecycle;
mod lines;
mod peers;
mod proxy;
mod relaying;
mod rpc_messages;
mod sessions;
mod start_up;
mod tls;
mod trace_ids;
mod upgrades;
mod upstreams;
