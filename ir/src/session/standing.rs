//! One role by itself, for a search of all that it can do. No call fails and no time passes.

use super::EdgeId;
use super::checks::View;
use super::context::Context;
use super::position::{Moments, Move, Position, Serial, StrandId};
use crate::Time;
use crate::expr::Scope;
use crate::monitor::{Monitor, SlotId, StateId};
use crate::value::Value;

/// Where a role stands: its strands of control, and the values that they keep.
#[derive(Clone, Debug)]
pub struct Standing {
    position: Position,
    taken: Serial,
}

/// An edge that a role can take if its guards allow.
#[derive(Clone, Debug)]
pub struct Offer(Move);

fn context(monitor: &Monitor) -> Context<'_> {
    Context {
        monitor,
        outages: Vec::new(),
        now: Time::default(),
    }
}

impl Offer {
    pub fn edge(&self) -> EdgeId {
        self.0.edge
    }

    pub fn starts_run(&self) -> bool {
        self.0.starts_run()
    }
}

impl Standing {
    pub fn start(monitor: &Monitor) -> Standing {
        let position = Position::start(&context(monitor));
        Standing { position, taken: 0 }
    }

    /// Equal for two standings that differ only in the order in which their runs began.
    pub fn shape(&self) -> String {
        self.position.shape(None)
    }

    pub fn may_end(&self, monitor: &Monitor) -> bool {
        let cx = context(monitor);
        self.position.may_end(&cx) && self.states().all(|state| cx.state(state).is_final)
    }

    /// The state of each strand, the main one first.
    pub fn states(&self) -> impl Iterator<Item = StateId> {
        self.position.strands().iter().map(|strand| strand.state)
    }

    /// How many runs are under way.
    pub fn runs(&self) -> usize {
        let others = self.position.strands().iter().skip(1);
        others.filter(|strand| strand.owner == strand.id).count()
    }

    pub fn offers(&self, monitor: &Monitor) -> Vec<Offer> {
        let mut offers = Vec::new();
        (self.position).each_move(&context(monitor), None, &mut |_, step, _, is_free| {
            offers.extend(is_free.then_some(Offer(step)));
        });
        offers
    }

    fn view<'a>(
        &'a self,
        cx: &Context<'a>,
        strand: StrandId,
        payload: &'a [Value],
    ) -> Option<View<'a>> {
        Some(View {
            frame: self.position.frame(cx, self.position.strand(strand)?),
            payload,
            arrived: cx.now,
        })
    }

    /// What the expressions on the offer's edge read.
    pub fn scope<'a>(
        &'a self,
        monitor: &'a Monitor,
        offer: &Offer,
        payload: &'a [Value],
    ) -> Option<impl Scope + 'a> {
        self.view(&context(monitor), offer.0.strand, payload)
    }

    /// The value of a slot that all runs share.
    pub fn shared(&self, monitor: &Monitor, slot: SlotId) -> Option<Value> {
        let view = self.view(&context(monitor), StrandId::MAIN, &[])?;
        view.slot(slot).cloned()
    }

    /// Where the role stands after the message, unless a proxy would refuse it.
    pub fn take(&self, monitor: &Monitor, offer: &Offer, payload: &[Value]) -> Option<Standing> {
        let cx = context(monitor);
        let (edge, view) = (
            cx.edge(offer.edge())?,
            self.view(&cx, offer.0.strand, payload)?,
        );
        view.check(&cx, edge, None).ok()?;
        let writes = view.writes(edge, false).ok()?;
        let moments = Moments {
            arrived: cx.now,
            delivered: cx.now,
            retried: cx.now,
        };
        let mut next = self.clone();
        next.taken += 1;
        (next.position).take(&cx, &offer.0, writes, next.taken, moments);
        Some(next)
    }
}
