//! What is left of a model once its implementation has taken some steps, perhaps early.
//!
//! | Moved earlier  | May pass                     |
//! |----------------|------------------------------|
//! | send to p      | any receive, sends to others |
//! | receive from p | receives from others         |

use std::collections::HashSet;

use sessc_ir::monitor::StateId;

use super::part::{Action, Move, Part};
use crate::progress::{self, Progress};

/// The most steps of the model that one step may pass.
pub const MAX_AHEAD: usize = 32;
const MAX_WORK: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rest {
    pub state: StateId,
    /// If the state's own step was passed: the moves that it can still be, and what follows each.
    owed: Option<Vec<(usize, Rest)>>,
}

pub struct PastLimit;

pub struct Taken<'m> {
    pub rest: Rest,
    /// The model's moves that the step stands for, one on each branch.
    pub matched: Vec<&'m Move<'m>>,
    pub is_early: bool,
}

/// Takes steps out of a model, within a budget.
pub struct Ledger<'m> {
    model: &'m Part<'m>,
    known: HashSet<Action<'m>>,
    may_reorder: bool,
    work: usize,
    /// The states that are being passed, each with whether this step is the first to pass it.
    passing: Vec<(StateId, bool)>,
}

impl Rest {
    pub fn at(state: StateId) -> Rest {
        Rest { state, owed: None }
    }

    pub fn is_behind(&self) -> bool {
        self.owed.is_some()
    }

    pub fn may_end(&self, model: &Part<'_>) -> bool {
        !self.is_behind() && model.may_end(self.state)
    }

    /// The moves that may come next.
    pub fn moves<'m>(&self, model: &'m Part<'m>) -> Vec<&'m Move<'m>> {
        let all = model.moves(self.state);
        match &self.owed {
            Some(owed) => owed.iter().map(|(index, _)| &all[*index]).collect(),
            None => all.iter().collect(),
        }
    }

    fn size(&self) -> usize {
        let below = self.owed.iter().flatten();
        1 + below.map(|(_, rest)| rest.size()).sum::<usize>()
    }
}

impl<'m> Ledger<'m> {
    pub fn new(model: &'m Part<'m>, may_reorder: bool) -> Self {
        Ledger {
            model,
            known: model.actions().collect(),
            may_reorder,
            work: 0,
            passing: Vec::new(),
        }
    }

    fn branches(&mut self, rest: &Rest) -> Result<Vec<(usize, Rest)>, PastLimit> {
        let moves = self.model.moves(rest.state);
        progress::report(Progress::Working);
        // A state that is not passed costs no more than reading the two protocols does.
        if rest.is_behind() || !self.passing.is_empty() {
            self.work += rest.size() + moves.len();
        }
        if self.work > MAX_WORK || self.passing.len() > MAX_AHEAD {
            return Err(PastLimit);
        }
        let fresh = || moves.iter().map(|it| Rest::at(it.to)).enumerate().collect();
        Ok(rest.owed.clone().unwrap_or_else(fresh))
    }

    /// A step cannot pass a loop, which might never come to it.
    fn may_pass(&self, rest: &Rest) -> bool {
        self.may_reorder && (rest.is_behind() || !self.passing.contains(&(rest.state, true)))
    }

    fn passing<T>(&mut self, rest: &Rest, work: impl FnOnce(&mut Self) -> T) -> T {
        self.passing.push((rest.state, !rest.is_behind()));
        let result = work(self);
        self.passing.pop();
        result
    }

    /// What is left after `action`, if the model has it next or lets it come early.
    pub fn take(&mut self, rest: &Rest, action: Action) -> Result<Option<Taken<'m>>, PastLimit> {
        if !self.known.contains(&action) {
            return Ok(None);
        }
        let (moves, waits) = (self.model.moves(rest.state), self.model.waits(rest.state));
        let mut branches = self.branches(rest)?;
        if let Some(found) = (branches.iter()).position(|(it, _)| moves[*it].action == action) {
            let (index, rest) = branches.swap_remove(found);
            return Ok(Some(Taken {
                rest,
                matched: vec![&moves[index]],
                is_early: false,
            }));
        }
        // Peers pick the branch, and whether there is one, so an early send must be due on all.
        let needs_all = action.is_send && waits;
        if !self.may_pass(rest)
            || (!action.is_send && !waits)
            || (needs_all && rest.may_end(self.model))
        {
            return Ok(None);
        }
        let (mut owed, mut matched) = (Vec::new(), Vec::new());
        for (index, next) in branches {
            let passed = moves[index].action;
            if (passed.is_send, passed.peer) == (action.is_send, action.peer) {
                continue;
            }
            match self.passing(rest, |ledger| ledger.take(&next, action))? {
                Some(taken) => {
                    owed.push((index, taken.rest));
                    matched.extend(taken.matched);
                }
                None if needs_all => return Ok(None),
                None => {}
            }
        }
        Ok((!owed.is_empty()).then_some(Taken {
            rest: Rest {
                state: rest.state,
                owed: Some(owed),
            },
            matched,
            is_early: true,
        }))
    }

    /// The model's receives that a wait for `accepted` would miss. One from a peer that is not
    /// waited for can be read later, provided that an accepted one is sure to follow it.
    pub fn missed(
        &mut self,
        rest: &Rest,
        accepted: &HashSet<Action>,
    ) -> Result<Vec<&'m Move<'m>>, PastLimit> {
        let mut missed = Vec::new();
        for (index, next) in self.branches(rest)? {
            let due = &self.model.moves(rest.state)[index];
            if accepted.contains(&due.action) {
                continue;
            }
            let can_wait = self.may_pass(rest)
                && accepted.iter().all(|it| it.peer != due.action.peer)
                && accepted.iter().any(|it| self.known.contains(it))
                && self.model.waits(next.state)
                && !next.may_end(self.model);
            match can_wait {
                true => missed.extend(self.passing(rest, |it| it.missed(&next, accepted))?),
                false => missed.push(due),
            }
        }
        Ok(missed)
    }
}
