//! Follows an implementation and its model together, breadth first.

use std::collections::{HashMap, HashSet};

use sessc_ir::monitor::StateId;

use super::UNDECIDED;
use super::faults::{Fault, Scene};
use super::guards::{Welcome, welcome};
use super::part::{Action, Move, Part};
use super::rest::{Ledger, MAX_AHEAD, PastLimit, Rest};
use crate::diagnostic::Diagnostic;
use crate::solver::Prover;
use crate::source::Span;
use crate::verify::payload_fits;

const MAX_FAULTS: usize = 10;
const MAX_POINTS: usize = 500_000;
const PROVER_STEPS: usize = 2_000_000;

/// The first place at which an implementation acts early, or else accepts more.
pub struct Liberty {
    /// As "sends `pay` to Bank early".
    pub what: String,
    pub own: Span,
    pub model: Span,
}

struct Point<'a> {
    state: StateId,
    rest: Rest,
    /// The point before it, the implementation's move from there, and the model's.
    reached_by: Option<(usize, &'a Move<'a>, Span)>,
    sources: Vec<usize>,
    /// Some move from here is the one that the model has next.
    catches_up: bool,
}

struct Walk<'a> {
    own: &'a Part<'a>,
    model: &'a Part<'a>,
    claim: Span,
    ledger: Ledger<'a>,
    prover: Prover<'a>,
    points: Vec<Point<'a>>,
    numbers: HashMap<(StateId, Rest), usize>,
    early: Option<Liberty>,
    extra: Option<Liberty>,
    faults: Vec<Diagnostic>,
}

/// `claim` is the name after `implements`.
pub fn compare<'a>(
    own: &'a Part<'a>,
    model: &'a Part<'a>,
    claim: Span,
) -> Result<Option<Liberty>, Vec<Diagnostic>> {
    let mut walk = Walk {
        own,
        model,
        claim,
        ledger: Ledger::new(model, !own.has_blocks() && !model.has_blocks()),
        prover: Prover::new(None, PROVER_STEPS, 0),
        points: Vec::new(),
        numbers: HashMap::new(),
        early: None,
        extra: None,
        faults: Vec::new(),
    };
    let (ours, theirs) = (&own.local.machine, &model.local.machine);
    walk.reach(ours.initial, Rest::at(theirs.initial), None);
    walk.blocks(0, &ours.anytime, &theirs.anytime, false);
    let mut next = 0;
    while next < walk.points.len() && walk.faults.len() < MAX_FAULTS {
        if next > MAX_POINTS || walk.visit(next).is_err() {
            walk.give_up(next);
            break;
        }
        next += 1;
    }
    if walk.faults.is_empty()
        && let Some(point) = walk.never_catches_up()
    {
        walk.fail(point, Fault::PutOff);
    }
    match walk.faults.is_empty() {
        true => Ok(walk.early.or(walk.extra)),
        false => Err(walk.faults),
    }
}

impl<'a> Walk<'a> {
    fn reach(&mut self, state: StateId, rest: Rest, by: Option<(usize, &'a Move, Span)>) -> usize {
        let fresh = self.points.len();
        let number = *self.numbers.entry((state, rest.clone())).or_insert(fresh);
        if number == fresh {
            self.points.push(Point {
                state,
                rest,
                reached_by: by,
                sources: Vec::new(),
                catches_up: false,
            });
        }
        number
    }

    fn visit(&mut self, at: usize) -> Result<(), PastLimit> {
        let (own, model) = (self.own, self.model);
        let (state, rest) = (self.points[at].state, self.points[at].rest.clone());
        let (ours, theirs) = (&own.local.machine[state], &model.local.machine[rest.state]);
        self.blocks(at, &ours.starts, &theirs.starts, false);
        self.blocks(at, &ours.forks, &theirs.forks, true);

        if model.waits(rest.state) && (own.waits(state) || own.may_end(state)) {
            let receives = own.moves(state).iter().map(|it| it.action);
            let accepted: HashSet<Action> = receives.filter(|it| !it.is_send).collect();
            for due in self.ledger.missed(&rest, &accepted)? {
                self.fail(at, Fault::NotAccepted(due));
            }
        }
        match (own.may_end(state), rest.may_end(model)) {
            (false, true) if own.waits(state) => self.fail(at, Fault::WaitsInVain),
            (ends, false) if !model.waits(rest.state) && (ends || own.waits(state)) => {
                self.fail(at, Fault::DoesNotSend)
            }
            _ => {}
        }
        own.moves(state)
            .iter()
            .try_for_each(|step| self.follow(at, &rest, step))
    }

    fn follow(&mut self, at: usize, rest: &Rest, step: &'a Move<'a>) -> Result<(), PastLimit> {
        let Some(taken) = self.ledger.take(rest, step.action)? else {
            if step.action.is_send {
                self.fail(at, Fault::NotAllowed(step));
            } else {
                self.accepts_more(at, step);
            }
            return Ok(());
        };
        if taken.is_early && self.early.is_none() {
            self.early = Some(self.liberty(at, step, format!("{} early", step.action.deed())));
        }
        for due in &taken.matched {
            let (sent, read) = match step.action.is_send {
                true => (step, *due),
                false => (*due, step),
            };
            let fits = |read: &&[_]| sent.payloads.iter().all(|sent| payload_fits(read, sent));
            if !read.payloads.iter().all(fits) {
                self.fail(at, Fault::OtherFields(step, due));
            } else if !step.action.is_send {
                self.must_welcome(at, step, due);
            } else if self.model.awaits_runs(due)
                && !self.own.awaits_runs(step)
                && self.own.starts_runs()
            {
                self.fail(at, Fault::AmidRuns(step, due));
            }
        }
        self.points[at].catches_up |= !taken.is_early;
        let next = self.reach(step.to, taken.rest, Some((at, step, taken.matched[0].span)));
        self.points[next].sources.push(at);
        Ok(())
    }

    /// A guard on a receive can make it accept less, and no proxy makes up for that.
    fn must_welcome(&mut self, at: usize, step: &'a Move<'a>, due: &'a Move<'a>) {
        let alike = self.own.moves(self.points[at].state).iter();
        let alike = Vec::from_iter(alike.filter(|it| it.action == step.action));
        let takers = Vec::from_iter(alike.iter().map(|it| it.edges[0]));
        for edge in due.edges {
            let (own, model) = (self.own.local, self.model.local);
            match welcome((own, &takers), (model, *edge), &self.prover) {
                Welcome::All => {}
                Welcome::NotOf(values) => self.fail(at, Fault::ShutOut(alike[0], due, &values)),
                Welcome::Unknown => self.fail(at, Fault::MayShutOut(alike[0], due)),
            }
        }
    }

    fn accepts_more(&mut self, at: usize, step: &Move<'_>) {
        if self.extra.is_none() {
            let what = format!("also accepts {}", step.action.phrase());
            self.extra = Some(self.liberty(at, step, what));
        }
    }

    fn liberty(&self, at: usize, step: &Move<'_>, what: String) -> Liberty {
        let (own, model) = (step.span, self.scene(at).model_span());
        Liberty { what, own, model }
    }

    /// Pairs the blocks that begin at a point by their first messages. `are_due` if each must run.
    fn blocks(&mut self, at: usize, ours: &[StateId], theirs: &[StateId], are_due: bool) {
        let (own, model) = (self.own, self.model);
        let mut unpaired = theirs.to_vec();
        for entry in ours {
            let openers = own.openers(*entry);
            let is_shared = |due: &&Move| openers.iter().any(|it| it.action == due.action);
            let mut candidates = unpaired.iter();
            match candidates.position(|other| model.openers(*other).iter().any(is_shared)) {
                Some(index) => {
                    let by = self.points[at].reached_by;
                    self.reach(*entry, Rest::at(unpaired.remove(index)), by);
                }
                None => {
                    for step in openers {
                        match step.action.is_send || (are_due && !own.may_end(*entry)) {
                            true => self.fail(at, Fault::ExtraBlock(step)),
                            false => self.accepts_more(at, step),
                        }
                    }
                }
            }
        }
        for entry in unpaired {
            let is_needed = |due: &&Move| !due.action.is_send || (are_due && !model.may_end(entry));
            if let Some(due) = model.openers(entry).into_iter().find(is_needed) {
                self.fail(at, Fault::MissingBlock(due));
            }
        }
    }

    /// The nearest point after which the model's next step is never taken, whatever is chosen.
    fn never_catches_up(&self) -> Option<usize> {
        let is_level = |point: &Point| point.catches_up || !point.rest.is_behind();
        let all = 0..self.points.len();
        let mut pending: Vec<_> = all.filter(|at| is_level(&self.points[*at])).collect();
        let mut can = vec![false; self.points.len()];
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut can[at], true) {
                pending.extend(&self.points[at].sources);
            }
        }
        can.iter().position(|can| !can)
    }

    fn scene(&self, at: usize) -> Scene<'a> {
        let point = &self.points[at];
        Scene {
            own: self.own,
            model: self.model,
            offered: self.own.moves(point.state).iter().collect(),
            due: point.rest.moves(self.model),
            last: (point.reached_by).map_or((self.claim, self.model.local.name.span), |it| {
                (it.1.span, it.2)
            }),
        }
    }

    fn run_to(&self, at: usize) -> Vec<String> {
        let back = |(from, ..): &(usize, _, _)| self.points[*from].reached_by;
        let steps = std::iter::successors(self.points[at].reached_by, back);
        let role = self.own.local.role_name();
        let mut run: Vec<_> = steps
            .map(|(_, step, _)| format!("{role} {}", step.action.deed()))
            .collect();
        run.reverse();
        run
    }

    fn fail(&mut self, at: usize, fault: Fault<'_>) {
        let error = self.scene(at).describe(fault, self.run_to(at));
        let is_same = |it: &Diagnostic| it.primary == error.primary && it.message == error.message;
        if self.faults.len() < MAX_FAULTS && !self.faults.iter().any(is_same) {
            self.faults.push(error);
        }
    }

    fn give_up(&mut self, at: usize) {
        if self.faults.is_empty() {
            let (own, model) = (self.own.name(), self.model.name());
            let message = format!("it is unknown whether {own} implements {model}");
            let cause = format!("it gets more than {MAX_AHEAD} steps ahead, or in too many ways");
            let error = Diagnostic::new(UNDECIDED, self.claim, message).label(cause);
            self.faults.push(error.run(self.run_to(at)));
        }
    }
}
