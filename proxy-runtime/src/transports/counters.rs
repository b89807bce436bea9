//! What the transports count for each listener.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Connection,
    ConnectionLimit,
    BoundCall,
    UnboundCall,
    Refusal,
    BufferLimit,
    UpstreamFailure,
    HandshakeFailure,
    HandshakeLimit,
    SlowSender,
    StreamLimit,
    MessageLimit,
    HeaderLimit,
    QueueLimit,
    Flood,
}

impl Event {
    pub const ALL: [Event; 15] = [
        Event::Connection,
        Event::ConnectionLimit,
        Event::BoundCall,
        Event::UnboundCall,
        Event::Refusal,
        Event::BufferLimit,
        Event::UpstreamFailure,
        Event::HandshakeFailure,
        Event::HandshakeLimit,
        Event::SlowSender,
        Event::StreamLimit,
        Event::MessageLimit,
        Event::HeaderLimit,
        Event::QueueLimit,
        Event::Flood,
    ];

    /// Otherwise it is about a limit or a handshake.
    pub fn is_traffic(self) -> bool {
        use Event::{BoundCall, Connection, Refusal, UnboundCall, UpstreamFailure};
        matches!(
            self,
            Connection | BoundCall | UnboundCall | Refusal | UpstreamFailure
        )
    }

    /// The metric's name and help.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Event::Connection => ("connections_total", "Connections accepted."),
            Event::ConnectionLimit => (
                "connections_shed_total",
                "Connections closed at --max-connections.",
            ),
            Event::BoundCall => ("bound_calls_total", "Calls that the protocol binds."),
            Event::UnboundCall => ("unbound_calls_total", "Calls relayed without a check."),
            Event::Refusal => (
                "refusals_total",
                "Errors that the proxy sent in place of a message.",
            ),
            Event::BufferLimit => (
                "buffer_overflows_total",
                "Messages that found no room in --max-buffered.",
            ),
            Event::UpstreamFailure => (
                "upstream_failures_total",
                "Calls whose upstream was unreachable or hung up.",
            ),
            Event::HandshakeFailure => (
                "handshake_failures_total",
                "TLS handshakes with clients that failed.",
            ),
            Event::HandshakeLimit => (
                "handshakes_shed_total",
                "Connections closed at --max-handshakes.",
            ),
            Event::SlowSender => (
                "slow_senders_total",
                "Connections and messages that were slow, and gave way.",
            ),
            Event::StreamLimit => (
                "stream_limits_total",
                "Calls that took a connection's last place in --max-streams.",
            ),
            Event::MessageLimit => (
                "oversized_messages_total",
                "Messages sent larger than their limit.",
            ),
            Event::HeaderLimit => (
                "oversized_headers_total",
                "Heads and lines past --max-header-size.",
            ),
            Event::Flood => (
                "floods_total",
                "HTTP/2 connections ended for a huge head, or a flood of resets or frames.",
            ),
            Event::QueueLimit => (
                "queue_overflows_total",
                "Connections and streams that ran too far ahead.",
            ),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters([AtomicU64; Event::ALL.len()]);

impl Counters {
    pub fn count(&self, event: Event) {
        if let Some(counter) = self.0.get(event as usize) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// For the error that has ended a client's connection.
    #[cfg(any(feature = "grpc", feature = "http", feature = "session-wire"))]
    pub fn count_if_flood(&self, error: &h2::Error) {
        if error.is_library() && error.reason() == Some(h2::Reason::ENHANCE_YOUR_CALM) {
            self.count(Event::Flood);
        }
    }

    pub fn get(&self, event: Event) -> u64 {
        (self.0.get(event as usize)).map_or(0, |counter| counter.load(Ordering::Relaxed))
    }
}
