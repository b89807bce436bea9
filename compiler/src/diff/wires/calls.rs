//! Which requests and replies fit a wire's call, compared with those that fit another.

use std::ops::RangeInclusive;

use sessc_ir::monitor::Monitor;
use sessc_ir::wire::{
    Endpoint, Exchange, Format, LinePattern, Mapping, Meaning, Piece, Reply, Segment, Wire,
};

use super::mappings::Placed;
use crate::diff::pair::Face;
use crate::wires::nameless;

/// An exchange, by its position in its wire.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub face: &'a Face,
    pub wire: &'a Wire,
    index: usize,
}

/// Mappings in the place that gives their captures a meaning.
pub struct Context<'a>(Vec<Option<&'a str>>);

pub fn calls(face: &Face) -> impl Iterator<Item = Call<'_>> {
    (face.wires.iter()).flat_map(move |wire| {
        (0..wire.exchanges.len()).map(move |index| Call { face, wire, index })
    })
}

impl<'a> Context<'a> {
    pub fn of_line(pattern: Option<&'a LinePattern>) -> Self {
        let pieces = pattern.into_iter().flat_map(|pattern| &pattern.0);
        Context(Vec::from_iter(pieces.map(|piece| match piece {
            Piece::Capture(name) => Some(name.as_str()),
            _ => None,
        })))
    }

    pub fn reads(&self, own: &Mapping, other: &Context, given: &Mapping) -> bool {
        let (own, given) = (
            Placed {
                mapping: own,
                captures: &self.0,
            },
            Placed {
                mapping: given,
                captures: &other.0,
            },
        );
        own.reads_as(given)
    }

    pub fn reads_key(
        &self,
        own: &Option<Mapping>,
        other: &Context,
        given: &Option<Mapping>,
    ) -> bool {
        match (own, given) {
            (Some(own), Some(given)) => self.reads(own, other, given),
            _ => own.is_none() && given.is_none(),
        }
    }

    /// Whether `own` hold wherever `given` do.
    pub fn follow_from(&self, own: &[Mapping], other: &Context, given: &[Mapping]) -> bool {
        (own.iter()).all(|own| given.iter().any(|given| self.reads(own, other, given)))
    }
}

impl<'a> Call<'a> {
    pub fn exchange(self) -> &'a Exchange {
        &self.wire.exchanges[self.index]
    }

    fn monitor(self) -> &'a Monitor {
        &self.face.monitor
    }

    /// Those that a request is tried against first.
    pub fn ahead(self) -> impl Iterator<Item = Call<'a>> {
        let all = (0..self.index).map(move |index| Call { index, ..self });
        all.filter(move |it| it.exchange().callee == self.exchange().callee)
    }

    pub fn context(self) -> Context<'a> {
        match &self.exchange().endpoint {
            Endpoint::Http { path, .. } => {
                Context(Vec::from_iter(path.iter().map(|it| match it {
                    Segment::One { name, .. } | Segment::Rest(name) => name.as_deref(),
                    Segment::Literal(_) => None,
                })))
            }
            Endpoint::Command(pattern) | Endpoint::CommandBody(pattern) => {
                Context::of_line(Some(pattern))
            }
            _ => Context(Vec::new()),
        }
    }

    pub fn label(self) -> Option<&'a str> {
        let request = self.exchange().request.as_ref();
        request.map(|it| self.monitor().label(it.message))
    }

    pub fn has_endpoint_of(self, other: Call) -> bool {
        let callee = |it: Call<'_>| it.monitor().role_name(it.exchange().callee).to_owned();
        nameless(&self.exchange().endpoint) == nameless(&other.exchange().endpoint)
            && callee(self) == callee(other)
    }

    /// Whether every request that fits `other` fits this.
    pub fn covers(self, other: Call) -> bool {
        let (own, given) = (&self.exchange().conditions, &other.exchange().conditions);
        self.has_endpoint_of(other) && self.context().follow_from(own, &other.context(), given)
    }

    fn statuses(self, reply: &Reply) -> Vec<RangeInclusive<u16>> {
        match (&self.wire.format, &reply.statuses[..]) {
            (Format::Grpc | Format::Thrift(_), []) => vec![0..=0],
            (_, []) => vec![0..=399],
            (_, named) => named.to_vec(),
        }
    }

    /// Whether every reply that fits `other` fits `own`.
    pub fn reply_covers(self, own: &Reply, other: &Reply) -> bool {
        let (statuses, context) = (self.statuses(own), Context::of_line(own.pattern.as_ref()));
        let words = |it: &Reply| {
            it.pattern
                .clone()
                .map(|it| nameless(&Endpoint::Command(it)))
        };
        let mut given = self.statuses(other).into_iter().flatten();
        given.all(|status| statuses.iter().any(|range| range.contains(&status)))
            && (own.pattern.is_none() || words(own) == words(other))
            && context.follow_from(
                &own.conditions,
                &Context::of_line(other.pattern.as_ref()),
                &other.conditions,
            )
    }

    pub fn replies_overlap(self, one: &Reply, other: &Reply) -> bool {
        let meets = |a: &RangeInclusive<u16>| {
            (self.statuses(other).iter()).any(|b| a.start() <= b.end() && b.start() <= a.end())
        };
        let patterns = one.pattern.as_ref().zip(other.pattern.as_ref());
        self.statuses(one).iter().any(meets) && patterns.is_none_or(|(a, b)| lines_overlap(a, b))
    }

    /// Whether each reply that undoes `other` undoes this.
    pub fn undoes_like(self, other: Call) -> bool {
        let undoing = |it: Call<'_>| -> Vec<Reply> {
            let replies = it.exchange().replies.iter();
            replies
                .filter(|it| it.meaning == Meaning::Undo)
                .cloned()
                .collect()
        };
        let own = undoing(self);
        (undoing(other).iter()).all(|given| own.iter().any(|own| self.reply_covers(own, given)))
    }
}

fn lines_overlap(one: &LinePattern, other: &LinePattern) -> bool {
    let is_fixed = |piece: &&Piece| !matches!(piece, Piece::Capture(_));
    let [one, other] = [one, other].map(|it| it.0.iter().take_while(is_fixed));
    one.zip(other).all(|(a, b)| a == b)
}

fn paths_overlap(one: &[Segment], other: &[Segment]) -> bool {
    match (one, other) {
        ([Segment::Rest(_), ..], _) | (_, [Segment::Rest(_), ..]) | ([], []) => true,
        ([Segment::Literal(a), ..], [Segment::Literal(b), ..]) if a != b => false,
        ([_, one @ ..], [_, other @ ..]) => paths_overlap(one, other),
        _ => false,
    }
}

/// Whether some request may fit both.
pub fn endpoints_overlap(one: &Endpoint, other: &Endpoint) -> bool {
    match (one, other) {
        (
            Endpoint::Http { method, path },
            Endpoint::Http {
                method: verb,
                path: other,
            },
        ) => method == verb && paths_overlap(path, other),
        (Endpoint::Command(a), Endpoint::Command(b))
        | (Endpoint::CommandBody(a), Endpoint::CommandBody(b)) => lines_overlap(a, b),
        _ => nameless(one) == nameless(other),
    }
}

/// What a proxy says when it refuses is no part of a conversation that goes well.
pub fn is_one_format(own: &Format, given: &Format) -> bool {
    match (own, given) {
        (Format::Http(_), Format::Http(_)) => true,
        (Format::Lines(a), Format::Lines(b)) => {
            let none = Context(Vec::new());
            let has_all =
                |a: &[_], b: &[_]| a.len() == b.len() && a.iter().all(|it| b.contains(it));
            a.greets == b.greets
                && none.reads_key(&a.continued, &none, &b.continued)
                && has_all(&a.switches, &b.switches)
                && a.last_readable
                    .iter()
                    .all(|it| b.last_readable.contains(it))
                && b.last_readable
                    .iter()
                    .all(|it| a.last_readable.contains(it))
        }
        _ => own == given,
    }
}
