//! Clients and servers that do only what a test tells them to.

pub mod grpc;
pub mod text;
