//! Blocks that run beside each other: `many`, `par` and `anytime`, and the clause `after runs`.

mod awaiting;
mod blocking;
mod shape;
mod sharing;

use nom::Parser;
use nom::combinator::peek;

use crate::Protocol;
use crate::diagnostic::{Code, Diagnostic};
use crate::graph::{Graph, RegionId};
use crate::plugin::{Analysis, Lowering, Mention, Place, Plugin, Syntax};
use crate::syntax::toolkit::{Input, Parsed, keyword, symbol};
use crate::syntax::tree::{Block, Extension, RegionKind};

crate::codes! {
    NO_OPENING = "E0401", "a block has no clear first message",
"A run of `many` or `anytime` starts with a message, so the block opens with one, or with a choice
of them, and none of those comes again inside it. `anytime` holds for the whole session, so it
cannot stand inside another such block.";

    LEFT_BY_ANOTHER = "E0402", "the role that starts runs does not end them",
"Only the role that starts the runs of a `many` knows that it has started the last one, so it must
send the message that follows the block. If another role is to go on, have the first tell it.";

    SHARED_MESSAGE = "E0403", "one message belongs to two things that can happen at once",
"A message is known by its sender, receiver and label. If it is in two branches of a `par`, its
receiver cannot tell which to advance. Runs may finish after the protocol has moved on, so the same
holds for a message that is both in a `many` and after it, or in `anytime` and anywhere else.";

    UNTOLD = "E0404", "a role cannot tell when a block starts or ends",
"Every role in a run, but for the one that starts it, must learn of the run by receiving a message
before it does anything else there. Every role in a branch of a `par` must learn that the branch
has ended, unless the protocol ends with the `par`.";

    BLOCKING = "E0405", "blocks that run side by side can hold each other up",
"All messages from one role to another share a queue. One that comes before its turn waits at the
front, and holds up those of other runs and branches behind it. If two queues can each be held up
until the other moves, the receiver may be stuck.

Make the order of the messages follow from who answers whom, or have one role gather the others'
answers in the same order in each block.";

    NOTHING_TO_AWAIT = "E0406", "`after runs` has no runs to wait for",
"`after runs` makes a message wait until every run that its sender started has finished. It goes
on a message from the role that starts the runs of a `many` in the same block.";
}

pub struct Concurrency;

/// The syntax of `after runs`.
pub(crate) struct AfterRuns;

impl Plugin for Concurrency {
    fn name(&self) -> &'static str {
        "concurrency"
    }

    fn codes(&self) -> Vec<&'static Code> {
        CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        &[
            (Place::Statement, "many"),
            (Place::Statement, "par"),
            (Place::Statement, "anytime"),
            (Place::Clause, "after"),
        ]
    }

    fn parse<'a>(
        &self,
        _: Place,
        opening: &'static str,
        input: Input<'a>,
        block: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        let (rest, _) = keyword(opening)(input)?;
        let kind = match opening {
            "many" => RegionKind::Runs,
            "par" => RegionKind::Branch,
            "anytime" => RegionKind::Anytime,
            _ => return keyword("runs").map(|_| Syntax::new(AfterRuns)).parse(rest),
        };
        let (mut rest, first) = block(rest)?;
        let mut blocks = vec![first];
        while kind == RegionKind::Branch
            && let Ok((after, _)) = (keyword("and"), peek(symbol("{"))).parse(rest)
        {
            let (after, next) = block(after)?;
            blocks.push(next);
            rest = after;
        }
        Ok((
            rest,
            Syntax {
                regions: Some((kind, blocks)),
                ..Syntax::new(())
            },
        ))
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        let mut keywords = self.keywords().iter();
        keywords
            .any(|(_, own)| *own == syntax.keyword)
            .then(Vec::new)
    }

    fn lowers_local(&self) -> bool {
        true
    }

    fn lower(
        &self,
        protocol: &Analysis<'_>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let graph = protocol.graph;
        if let Some(role) = protocol.at {
            return awaiting::lower_local(graph, role, lowering);
        }
        shape::check_openings(graph, report);
        shape::check_leaving(graph, report);
        sharing::check(graph, report);
        awaiting::lower(graph, lowering, report);
    }

    fn verify(&self, protocol: &Protocol, report: &mut Vec<Diagnostic>) {
        if protocol.graph.regions.len() > 1 {
            shape::check_told(protocol, report);
            report.extend(blocking::check(protocol).err());
        }
    }
}

/// Whether any number of copies of `region` can be under way.
fn is_repeated(graph: &Graph, region: RegionId) -> bool {
    matches!(
        graph[region].kind,
        Some(RegionKind::Runs | RegionKind::Anytime)
    )
}

fn is_inside(graph: &Graph, inner: RegionId, outer: RegionId) -> bool {
    graph.enclosing(inner).any(|region| region == outer)
}
