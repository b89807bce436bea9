//! Explores all roles together, with a queue between each two, and a zone for their clocks.
//!
//! Messages take no time on the way, since `tolerance` is there for that, but one waits in its
//! queue until its receiver is ready. Every role is taken to meet its own deadlines.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use sessc_ir::monitor::{RoleId, StateId};

use super::automata::{Automata, Move, State};
use super::zone::{Limit, Zone, approach};
use crate::graph::{EdgeId, Graph, LetterId};
use crate::progress::{self, Progress};

const LONGEST_QUEUE: usize = 4;
const MOST_PIECES: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Local {
    state: StateId,
    /// A role's clocks start with its first message.
    has_begun: bool,
    /// The send whose deadline it keeps to. It may still choose another.
    aim: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Configuration {
    roles: Vec<Local>,
    /// By receiver, and then sender.
    queues: BTreeMap<(RoleId, RoleId), VecDeque<LetterId>>,
    /// No step on the way here was approximate.
    is_exact: bool,
}

/// A moment at which a role must send and can reach none of its windows.
pub(super) struct Stuck {
    pub run: Vec<EdgeId>,
    pub zone: Zone,
    pub has_begun: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    /// Messages whose sender came to where it could send them.
    pub attempted: BTreeSet<EdgeId>,
    /// Those for which it could then also wait for the window.
    pub possible: BTreeSet<EdgeId>,
    /// By the messages among which the role had to choose.
    pub stuck: BTreeMap<Vec<EdgeId>, Stuck>,
    /// Messages that may be stuck, for all that the approximations show.
    pub doubtful: BTreeSet<EdgeId>,
    pub is_cut_short: bool,
}

struct Explorer<'a> {
    graph: &'a Graph,
    automata: &'a Automata,
    seen: HashMap<Configuration, Vec<Zone>>,
    pending: VecDeque<(Configuration, Zone, Option<usize>)>,
    /// Each send that was explored, and the one before it.
    trail: Vec<(EdgeId, Option<usize>)>,
    work: usize,
    findings: Findings,
}

pub(super) fn explore(graph: &Graph, automata: &Automata, most_work: usize) -> Findings {
    let mut explorer = Explorer {
        graph,
        automata,
        seen: HashMap::new(),
        pending: VecDeque::new(),
        trail: Vec::new(),
        work: most_work,
        findings: Findings::default(),
    };
    let unbegun = |state: &StateId| Local {
        state: *state,
        has_begun: false,
        aim: None,
    };
    let start = Configuration {
        roles: automata.initial.iter().map(unbegun).collect(),
        queues: BTreeMap::new(),
        is_exact: true,
    };
    explorer.arrive(
        start,
        Zone::at_zero(automata.largest.len()),
        graph.role_ids().collect(),
        None,
    );
    while let Some((configuration, zone, trail)) = explorer.pending.pop_front() {
        for role in graph.role_ids() {
            for send in &explorer.state(&configuration, role).sends {
                explorer.send(&configuration, &zone, role, send, trail);
            }
        }
    }
    explorer.findings
}

impl<'a> Explorer<'a> {
    fn state(&self, configuration: &Configuration, role: RoleId) -> &'a State {
        &self.automata.states[role.index()][configuration.roles[role.index()].state.index()]
    }

    fn spend(&mut self, work: usize) -> bool {
        progress::report(Progress::Working);
        self.work = self.work.saturating_sub(work);
        self.findings.is_cut_short |= self.work == 0;
        self.work > 0
    }

    /// The readings with which `role` meets its next message.
    fn readings(&self, configuration: &Configuration, zone: &Zone, role: RoleId) -> Zone {
        let mut zone = zone.clone();
        if !configuration.roles[role.index()].has_begun {
            self.automata
                .clocks_of(role)
                .for_each(|clock| zone.reset(clock));
        }
        zone
    }

    /// Takes a step for `role`, if its window is open.
    fn take(
        &self,
        configuration: &mut Configuration,
        zone: &Zone,
        role: RoleId,
        step: &Move,
    ) -> Option<Zone> {
        let mut zone = self.readings(configuration, zone, role);
        step.frees.iter().for_each(|clock| zone.free(*clock));
        let mut zone = zone.within(&step.window)?;
        step.resets.iter().for_each(|clock| zone.reset(*clock));
        configuration.is_exact &= step.frees.is_empty() && !step.follows_branches;
        configuration.roles[role.index()] = Local {
            state: step.to,
            has_begun: true,
            aim: None,
        };
        Some(zone)
    }

    fn send(
        &mut self,
        from: &Configuration,
        zone: &Zone,
        role: RoleId,
        send: &Move,
        trail: Option<usize>,
    ) {
        if !self.spend(zone.size() + from.roles.len()) {
            return;
        }
        let mut next = from.clone();
        let Some(mut zone) = self.take(&mut next, zone, role, send) else {
            return;
        };
        next.is_exact &= !self
            .state(from, role)
            .sends
            .iter()
            .any(|send| send.depends_on_value);
        let receiver = self.graph[send.letter].to;
        let queue = next.queues.entry((receiver, role)).or_default();
        queue.push_back(send.letter);
        if queue.len() > LONGEST_QUEUE {
            self.findings.is_cut_short = true;
            return;
        }
        let mut fresh = (queue.len() == 1).then_some(send.letter);
        let mut moved = vec![role];
        for reader in [receiver, role] {
            while let Some(receive) = self.next_receive(&mut next, reader) {
                zone = self.take(&mut next, &zone, reader, receive).unwrap_or(zone);
                // A message that had to wait counts from its arrival for lower bounds only.
                if fresh.take() != Some(receive.letter) {
                    for clock in receive
                        .resets
                        .iter()
                        .filter(|clock| self.automata.waited_for.contains(clock))
                    {
                        zone.free(*clock);
                        next.is_exact = false;
                    }
                }
                moved.extend((!moved.contains(&reader)).then_some(reader));
            }
        }
        self.trail.push((send.edges[0], trail));
        self.arrive(next, zone, moved, Some(self.trail.len() - 1));
    }

    /// Takes a message that `role` is ready for out of its queue.
    fn next_receive(&self, configuration: &mut Configuration, role: RoleId) -> Option<&'a Move> {
        let receives = &self.state(configuration, role).receives;
        let mut queues = configuration
            .queues
            .range_mut((role, RoleId(0))..=(role, RoleId(u32::MAX)));
        let receive = queues.find_map(|(_, queue)| {
            let receive = receives
                .iter()
                .find(|receive| Some(&receive.letter) == queue.front())?;
            queue.pop_front();
            Some(receive)
        });
        configuration.queues.retain(|_, queue| !queue.is_empty());
        receive
    }

    /// Judges the roles that have just `moved`, gives each a deadline, and lets time pass.
    fn arrive(
        &mut self,
        configuration: Configuration,
        zone: Zone,
        moved: Vec<RoleId>,
        trail: Option<usize>,
    ) {
        moved
            .iter()
            .for_each(|role| self.judge(&configuration, &zone, *role, trail));
        let mut outcomes = vec![(configuration, zone)];
        for role in moved {
            outcomes = outcomes
                .into_iter()
                .flat_map(|(at, zone)| self.aims(at, zone, role))
                .collect();
        }
        for (configuration, mut zone) in outcomes {
            zone.let_time_pass();
            let aims = self.graph.role_ids().filter_map(|role| {
                Some(
                    &self.state(&configuration, role).sends
                        [configuration.roles[role.index()].aim?],
                )
            });
            let deadlines = aims
                .flat_map(|send| &send.window)
                .filter(|limit| limit.is_deadline());
            let Some(mut zone) = zone.within(deadlines) else {
                continue;
            };
            zone.widen(&self.automata.largest);
            let known = self.seen.entry(configuration.clone()).or_default();
            let work = (known.len() + 1) * zone.size() + configuration.roles.len();
            if !known.iter().any(|known| known.includes(&zone)) {
                known.retain(|known| !zone.includes(known));
                known.push(zone.clone());
                self.pending.push_back((configuration, zone, trail));
            }
            if !self.spend(work) {
                return;
            }
        }
    }

    /// One outcome for each deadline that `role` can aim for.
    fn aims(
        &self,
        configuration: Configuration,
        zone: Zone,
        role: RoleId,
    ) -> Vec<(Configuration, Zone)> {
        let state = self.state(&configuration, role);
        if state.aims.is_empty() || !configuration.roles[role.index()].has_begun {
            return vec![(configuration, zone)];
        }
        let aim = |at: &usize| {
            let mut configuration = configuration.clone();
            configuration.roles[role.index()].aim = Some(*at);
            Some((
                configuration,
                zone.clone().within(&approach(&state.sends[*at].window))?,
            ))
        };
        state.aims.iter().filter_map(aim).collect()
    }

    fn judge(
        &mut self,
        configuration: &Configuration,
        zone: &Zone,
        role: RoleId,
        trail: Option<usize>,
    ) {
        let state = self.state(configuration, role);
        let has_begun = configuration.roles[role.index()].has_begun;
        let zone = self.readings(configuration, zone, role);
        let way_in = |send: &Move| {
            if has_begun {
                approach(&send.window)
            } else {
                send.window.clone()
            }
        };
        self.spend(state.sends.len() * zone.size());
        for send in state.sends.iter().filter(|send| !send.window.is_empty()) {
            let mut zone = zone.clone();
            send.frees.iter().for_each(|clock| zone.free(*clock));
            self.findings.attempted.extend(&send.edges);
            if zone.within(&way_in(send)).is_some() {
                self.findings.possible.extend(&send.edges);
            }
        }
        for sends in state.duties.iter().map(|duty| &state.sends[duty.clone()]) {
            let edges: Vec<EdgeId> = sends.iter().map(|send| send.edges[0]).collect();
            let mut late = vec![zone.clone()];
            for send in sends {
                late = late
                    .into_iter()
                    .flat_map(|zone| zone.outside(&way_in(send)))
                    .collect();
                if late.len() > MOST_PIECES {
                    self.findings.is_cut_short = true;
                    return;
                }
            }
            let hurried =
                |send: &Move| send.follows_branches && send.window.iter().any(Limit::is_deadline);
            match late.into_iter().next() {
                _ if sends.iter().all(hurried) => self.findings.doubtful.extend(edges),
                None => {}
                Some(_) if !configuration.is_exact => self.findings.doubtful.extend(edges),
                Some(zone) => {
                    let steps = std::iter::successors(trail, |at| self.trail[*at].1);
                    let run = || {
                        Vec::from_iter(steps.map(|at| self.trail[at].0))
                            .into_iter()
                            .rev()
                            .collect()
                    };
                    (self.findings.stuck.entry(edges)).or_insert_with(|| Stuck {
                        run: run(),
                        zone,
                        has_begun,
                    });
                }
            }
        }
    }
}
