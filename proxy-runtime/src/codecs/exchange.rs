//! Finds the label of a request or a reply, and gathers its payload. Every format shares this.

use std::ops::RangeInclusive;

use sessc_ir::value::Value;
use sessc_ir::wire::{Binding, Exchange, Mapping, Meaning, Reply};
use smallvec::SmallVec;

use super::seen::Seen;
use super::{Codecs, Outcome};
use crate::TraceId;
use crate::sessions::{Failure, Fault, Sighting};

/// Positions among a callee's exchanges.
pub type Candidates = SmallVec<[usize; 4]>;

/// An exchange, with what can be known about it before any call.
pub struct Bound {
    pub exchange: Exchange,
    /// The position of its wire's format.
    pub wire: usize,
    pub reads_request: bool,
    pub reads_reply: bool,
}

/// The exchange that a request belongs to.
pub struct Chosen<'a> {
    pub index: usize,
    pub bound: &'a Bound,
    /// Why its `if` could not be decided. A request cannot escape its label by being unreadable.
    fault: Option<Fault>,
}

impl Bound {
    pub fn new(exchange: &Exchange, wire: usize) -> Bound {
        let mut of_replies = exchange.replies.iter().flat_map(Reply::mappings);
        Bound {
            exchange: exchange.clone(),
            wire,
            reads_request: exchange.request_mappings().any(Mapping::reads_body),
            reads_reply: of_replies.any(Mapping::reads_body),
        }
    }

    /// False if the conditions rule this exchange out, whatever the body holds.
    pub fn allows_head(&self, seen: &Seen) -> bool {
        allows_head(&self.exchange.conditions, seen)
    }
}

pub fn allows_head(conditions: &[Mapping], seen: &Seen) -> bool {
    let on_head = conditions.iter().filter(|c| !c.reads_body());
    !matches!(seen.all_hold(on_head), Ok(false))
}

impl Codecs {
    pub(super) fn choose(&self, candidates: &[usize], seen: &Seen) -> Option<Chosen<'_>> {
        candidates
            .iter()
            .find_map(|index| self.try_exchange(*index, seen))
    }

    pub(super) fn try_exchange(&self, index: usize, seen: &Seen) -> Option<Chosen<'_>> {
        let bound = self.bound(index)?;
        let fault = match seen.all_hold(&bound.exchange.conditions) {
            Ok(false) => return None,
            outcome => outcome.err(),
        };
        Some(Chosen {
            index,
            bound,
            fault,
        })
    }
}

impl Chosen<'_> {
    pub fn sighting(self, seen: &Seen) -> Option<Sighting> {
        let exchange = &self.bound.exchange;
        let binding = exchange.request.as_ref()?;
        let mut sighting = sight(binding, exchange.session.as_ref(), seen, self.fault);
        sighting.trace_id = seen.headers.and_then(TraceId::of);
        if let Some(retry) = &exchange.retry {
            let key = or_note(seen.key(retry), &mut sighting.fault).flatten();
            sighting.retry_key = key.map(|key| key.as_bytes().to_vec());
        }
        Some(sighting)
    }
}

pub fn fits_status(statuses: &[RangeInclusive<u16>], status: u16, succeeded: bool) -> bool {
    match statuses {
        [] => succeeded,
        statuses => statuses.iter().any(|range| range.contains(&status)),
    }
}

/// What the first of `replies` that fits makes of the call, and that reply's own session key.
pub fn match_reply<'a>(
    replies: impl IntoIterator<Item = &'a Reply>,
    seen: &Seen,
    succeeded: bool,
) -> Option<(Outcome, Option<&'a Mapping>)> {
    let mut undecided = None;
    for reply in replies {
        if let Some(found) = try_reply(reply, seen, succeeded, &mut undecided) {
            return Some((found, reply.session.as_ref()));
        }
    }
    undecided.map(|_| (Outcome::Failed(Failure::Indefinite), None))
}

/// `undecided` is why an earlier `undo` might have fitted.
pub fn try_reply(
    reply: &Reply,
    seen: &Seen,
    succeeded: bool,
    undecided: &mut Option<Fault>,
) -> Option<Outcome> {
    if !fits_status(&reply.statuses, seen.status, succeeded) {
        return None;
    }
    let fault = match seen.all_hold(&reply.conditions) {
        Ok(true) => None,
        // An error page from something on the way need not be in the API's format.
        Err(fault) if succeeded => Some(fault),
        _ => return None,
    };
    match (&reply.meaning, fault) {
        (Meaning::Undo, None) => Some(Outcome::Failed(Failure::Definite)),
        (Meaning::Undo, fault) => {
            *undecided = fault;
            None
        }
        (Meaning::Message(binding), fault) => {
            let fault = fault.or(undecided.take());
            let sighting = sight(binding, reply.session.as_ref(), seen, fault);
            Some(Outcome::Reply(sighting))
        }
    }
}

fn sight(
    binding: &Binding,
    session: Option<&Mapping>,
    seen: &Seen,
    mut fault: Option<Fault>,
) -> Sighting {
    let session = session.and_then(|key| or_note(seen.key(key), &mut fault)?);
    let payload = (binding.payload.iter())
        .map(|mapping| or_note(seen.value(mapping), &mut fault).unwrap_or(Value::Unknown))
        .collect();
    Sighting {
        message: binding.message,
        session,
        retry_key: None,
        trace_id: None,
        payload,
        fault,
        sender: None,
    }
}

/// The value, or else nothing, with the first fault kept in `first`.
fn or_note<T>(outcome: Result<T, Fault>, first: &mut Option<Fault>) -> Option<T> {
    outcome.map_err(|fault| _ = first.get_or_insert(fault)).ok()
}
