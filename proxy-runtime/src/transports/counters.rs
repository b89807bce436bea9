//! What the transports count for each route.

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
}

impl Event {
    pub const ALL: [Event; 7] = [
        Event::Connection,
        Event::ConnectionLimit,
        Event::BoundCall,
        Event::UnboundCall,
        Event::Refusal,
        Event::BufferLimit,
        Event::UpstreamFailure,
    ];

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

    pub fn get(&self, event: Event) -> u64 {
        (self.0.get(event as usize)).map_or(0, |counter| counter.load(Ordering::Relaxed))
    }
}
