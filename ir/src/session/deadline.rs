//! When silence becomes a fault, and when a session ends by expiry.

use super::checks::{View, is_upper};
use super::context::Context;
use super::position::{Position, Strand, StrandId};
use crate::Time;
use crate::monitor::{Clause, Edge, MessageId};

/// The last moment at which a strand can take any of its edges.
#[derive(Clone, Copy, Debug)]
pub struct Deadline<'a> {
    pub at: Time,
    pub strand: StrandId,
    /// The message that stays possible for longest, and the clause that then rules it out.
    pub message: MessageId,
    pub clause: &'a Clause,
}

/// Names a deadline that has been reported, or that blames nobody.
pub type Spent = (StrandId, Time);

impl Deadline<'_> {
    pub fn name(&self) -> Spent {
        (self.strand, self.at)
    }
}

impl Position {
    fn idle_view<'a>(&'a self, cx: &Context<'a>, strand: &'a Strand) -> View<'a> {
        View {
            frame: self.frame(cx, strand),
            payload: &[],
            arrived: cx.now,
        }
    }

    pub fn deadline_of<'a>(&self, cx: &Context<'a>, strand: &Strand) -> Option<Deadline<'a>> {
        let state = cx.state(strand.state);
        let can_close = |edge: &Edge| edge.bounds.iter().any(is_upper);
        // Nothing is due before the branches end, and they may yet restart the clock.
        if state.is_final
            || !state.edges.iter().all(can_close)
            || !self.branches_may_end(cx, strand)
        {
            return None;
        }
        let closes = |edge: &'a Edge| {
            let last_moments = edge.bounds.iter().filter_map(|bound| {
                let view = self.idle_view(cx, strand);
                Some(Deadline {
                    at: view.last_moment(cx, bound, cx.slack(edge.message))?,
                    strand: strand.id,
                    message: edge.message,
                    clause: &bound.clause,
                })
            });
            last_moments.min_by_key(|deadline| deadline.at)
        };
        let mut latest: Option<Deadline> = None;
        for edge in &state.edges {
            let deadline = closes(edge)?;
            latest = latest.filter(|l| l.at >= deadline.at).or(Some(deadline));
        }
        // Silence is no fault once the session has expired.
        latest.filter(|deadline| {
            let (view, slack) = (self.idle_view(cx, strand), cx.slack(deadline.message));
            let expires = cx.expiry(strand.state, deadline.message);
            let expires = expires.and_then(|expiry| view.last_moment(cx, expiry, slack));
            let is_known = !cx
                .skew(deadline.message)
                .is_some_and(|it| it.may_be_earlier);
            expires.is_none_or(|last| is_known && deadline.at < last)
        })
    }

    /// The first moment at which some edge of the message has met its lower bounds.
    pub fn earliest(&self, cx: &Context, message: MessageId, run: u64) -> Option<Time> {
        let mut moments = Vec::new();
        self.each_move(cx, Some(message), &mut |strand, step, edge, _| {
            if step.fits_run(run) {
                let view = self.idle_view(cx, strand);
                let first = |bound| view.first_moment(bound, cx.slack(message));
                moments.push(edge.bounds.iter().filter_map(first).max().unwrap_or(cx.now));
            }
        });
        moments.into_iter().min()
    }

    /// The first deadline of any strand that is not spent.
    pub fn next_deadline<'a>(&self, cx: &Context<'a>, spent: &[Spent]) -> Option<Deadline<'a>> {
        (self.strands().iter())
            .filter_map(|strand| self.deadline_of(cx, strand))
            .filter(|deadline| !spent.contains(&deadline.name()))
            .min_by_key(|deadline| deadline.at)
    }

    /// The moment after which the session has ended quietly, for its peers too.
    pub fn expiry(&self, cx: &Context) -> Option<Time> {
        let main = self.strands().first()?;
        let bound = cx.state(main.state).expiry.as_ref()?;
        (self.idle_view(cx, main)).last_moment(cx, bound, cx.monitor.tolerance.get())
    }
}
