//! What can still happen from each state, and whether longer queues could change that.

use super::explore::{Moment, Space, Step};
use super::system::Edge;

pub struct Analysis<'a> {
    pub space: &'a Space<'a>,
    /// Whatever the system can do over queues of any length, it can do within the bound.
    pub bound_hides_nothing: bool,
    /// States with the queue whose first message is never read after them, nearest first.
    pub unread: Vec<(usize, usize)>,
    /// States with the role that waits for ever in them, nearest first.
    pub starved: Vec<(usize, usize)>,
}

/// The steps of a space, by the state that they lead to.
struct Backwards<'a> {
    space: &'a Space<'a>,
    into: Vec<Vec<Step>>,
}

impl Backwards<'_> {
    /// For each state, whether steps that are `allowed` lead from it to one of `goals`.
    fn reach(
        &self,
        goals: impl Iterator<Item = usize>,
        allowed: impl Fn(Step) -> bool,
    ) -> Vec<bool> {
        let mut reaches = vec![false; self.space.len()];
        let mut pending: Vec<usize> = goals.collect();
        while let Some(state) = pending.pop() {
            if !std::mem::replace(&mut reaches[state], true) {
                let steps = self.into[state].iter().filter(|step| allowed(**step));
                pending.extend(steps.map(|step| step.from as usize));
            }
        }
        reaches
    }

    fn can_take(&self, wanted: impl Fn(Step, &Edge) -> bool) -> Vec<bool> {
        let steps = self
            .space
            .steps
            .iter()
            .filter(|step| wanted(**step, self.space.edge(**step)));
        self.reach(steps.map(|step| step.from as usize), |_| true)
    }

    fn states_where(&self, holds: impl Fn(Moment) -> bool) -> impl Iterator<Item = usize> {
        let moments = self.space.moments();
        moments.filter_map(move |(state, moment)| holds(moment).then_some(state))
    }

    /// Each send that the bound blocks gets its turn while its role stands still.
    fn is_exhaustive(&self) -> bool {
        self.space
            .system
            .queues
            .iter()
            .enumerate()
            .all(|(queue, &(sender, _))| {
                let blocked = self.states_where(|it| {
                    it.is_full(queue) && it.blocked_queues().any(|q| q == queue)
                });
                let mut blocked = blocked.peekable();
                blocked.peek().is_none() || {
                    let room = self.states_where(|moment| !moment.is_full(queue));
                    let gets_room = self.reach(room, |step| step.role as usize != sender);
                    blocked.all(|state| gets_room[state])
                }
            })
    }

    /// The bound decides nothing for a role that talks to several peers in one state: it blocks all
    /// of its sends or none, and no peer can race the one whose message is there.
    fn is_independent(&self) -> bool {
        let system = self.space.system;
        let mut can_send = std::collections::HashMap::new();
        self.space.moments().all(|(state, moment)| {
            (0..system.defined()).all(|role| {
                let own = moment.state(role);
                let enabled = moment.enabled(role).count();
                if own.is_directed() || enabled == 0 || !own.waits() {
                    return own.is_directed() || enabled == 0 || enabled == own.edges.len();
                }
                let mut rivals = own.edges.iter().filter(|edge| !moment.is_enabled(edge));
                let first_peer = moment.enabled(role).next().map(|(_, edge)| edge.peer);
                moment
                    .enabled(role)
                    .all(|(_, edge)| Some(edge.peer) == first_peer)
                    && rivals.all(|rival| {
                        let sends_it = |_, edge: &Edge| {
                            edge.is_send
                                && edge.queue == rival.queue
                                && system.accepts(rival, edge.message)
                        };
                        let found = can_send.entry((rival.queue, rival.message));
                        Some(rival.peer) == first_peer
                            || !found.or_insert_with(|| self.can_take(sends_it))[state]
                    })
            })
        })
    }
}

impl<'a> Analysis<'a> {
    /// Lists only the faults that longer queues cannot mend.
    pub fn of(space: &'a Space<'a>) -> Analysis<'a> {
        let system = space.system;
        let mut into = vec![Vec::new(); space.len()];
        (space.steps.iter()).for_each(|step| into[step.to as usize].push(*step));
        let back = Backwards { space, into };

        let blocked = back.states_where(|moment| moment.blocked_queues().next().is_some());
        let meets_bound = back.reach(blocked, |_| true);
        let bound_hides_nothing =
            !meets_bound[0] || (back.is_exhaustive() && back.is_independent());
        let is_certain = |state: usize| bound_hides_nothing || !meets_bound[state];

        let mut unread = Vec::new();
        for (queue, &(_, receiver)) in system.queues.iter().enumerate() {
            let can_turn_to = system.roles[receiver].can_turn_to(queue);
            let is_read = back.can_take(|_, edge| !edge.is_send && edge.queue == Some(queue));
            let lost = space.moments().filter(|(state, moment)| {
                let is_lost = || {
                    is_certain(*state)
                        || !can_turn_to[moment.state_number(receiver)]
                        || is_evidently_unread(space, *moment, queue)
                };
                !is_read[*state] && moment.head(queue).is_some() && is_lost()
            });
            unread.extend(lost.map(|(state, _)| (state, queue)));
        }
        let mut starved = Vec::new();
        for role in 0..system.defined() {
            let moves = back.can_take(|step, _| step.role as usize == role);
            let waiting =
                back.states_where(|it| it.state(role).waits() && !it.state(role).is_final);
            let in_vain = waiting.filter(|state| !moves[*state] && is_certain(*state));
            starved.extend(in_vain.map(|state| (state, role)));
        }
        unread.sort_unstable();
        starved.sort_unstable();
        Analysis {
            space,
            bound_hides_nothing,
            unread,
            starved,
        }
    }

    pub fn has_certain_fault(&self) -> bool {
        !self.unread.is_empty() || !self.starved.is_empty()
    }
}

/// Whether the receiver has ended, or each queue that it waits on starts with something else.
pub fn is_evidently_unread(space: &Space, moment: Moment, queue: usize) -> bool {
    let is_barred = |edge: &Edge| {
        !edge.is_send
            && !moment.is_enabled(edge)
            && edge.queue.is_some_and(|q| moment.head(q).is_some())
    };
    let edges = &moment.state(space.system.queues[queue].1).edges;
    let is_awaited = edges.is_empty() || edges.iter().any(|edge| edge.queue == Some(queue));
    moment.head(queue).is_some() && is_awaited && edges.iter().all(is_barred)
}
