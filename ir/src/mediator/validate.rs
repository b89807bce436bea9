//! Checks a mediator that came from outside the compiler.

use super::{Component, Plan, Side, Sides, Stage, Translation};
use crate::expr::Expr;
use crate::monitor::{Message, MessageId, Monitor, RoleId};

struct Tables<'a> {
    messages: Sides<&'a [Message]>,
    role: RoleId,
    component: &'a Component,
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.to_owned())
}

impl Component {
    pub(crate) fn validate_mediator(&self, monitor: &Monitor) -> Result<(), String> {
        let tables = Tables {
            messages: Sides {
                component: &self.messages,
                network: &monitor.messages,
            },
            role: monitor.role,
            component: self,
        };
        (tables.check()).map_err(|cause| format!("in the mediator, {cause}"))
    }
}

impl Tables<'_> {
    fn check(&self) -> Result<(), String> {
        let mediator = &self.component.mediator;
        for kept in &mediator.kept {
            let fields = self.said(kept.from, kept.message)?.fields.len();
            require((kept.field as usize) < fields, "a kept field is missing")?;
        }
        for response in &mediator.responses {
            self.said(response.to, response.message)?;
        }
        (mediator.translations.iter()).try_for_each(|it| self.check_translation(it))?;
        mediator.plan.iter().try_for_each(|it| self.check_plan(it))
    }

    fn message(&self, side: Side, id: MessageId, is_said: bool) -> Result<&Message, String> {
        let is_outgoing = is_said == (side == Side::Component);
        let message = self.messages[side].get(id.index());
        (message.filter(|message| (message.from == self.role) == is_outgoing))
            .ok_or_else(|| format!("message {} is missing or goes the wrong way", id.0))
    }

    fn said(&self, side: Side, id: MessageId) -> Result<&Message, String> {
        self.message(side, id, true)
    }

    fn check_translation(&self, translation: &Translation) -> Result<(), String> {
        let made = self.message(translation.to, translation.message, false)?;
        let is_complete = made.fields.len() == translation.payload.len();
        require(is_complete, "a message lacks a value per field")?;
        let inputs = match translation.source {
            Some(source) => self.said(translation.to.other(), source)?.fields.len(),
            None => 0,
        };
        let mut is_sound = true;
        for field in &translation.payload {
            field.value.walk(&mut |part| match part {
                Expr::Input(index) => is_sound &= (*index as usize) < inputs,
                Expr::Slot(slot) => is_sound &= slot.index() < self.component.mediator.kept.len(),
                Expr::Now => is_sound = false,
                _ => {}
            });
        }
        require(is_sound, "an expression reads something that is missing")
    }

    fn check_plan(&self, plan: &Plan) -> Result<(), String> {
        for side in Side::BOTH {
            let turns = &plan.orders[side];
            require(!turns.is_empty(), "a side has no state")?;
            for turn in turns {
                for (moves, is_said) in [(&turn.says, true), (&turn.hears, false)] {
                    for (message, next) in moves {
                        self.message(side, *message, is_said)?;
                        require(next.index() < turns.len(), "a state is missing")?;
                    }
                }
            }
        }
        require(!plan.stages.is_empty(), "the plan is empty")?;
        for stage in &plan.stages {
            let mut successors = stage.successors().into_iter();
            let leads_on = successors.all(|next| next.index() < plan.stages.len());
            require(leads_on, "a stage is missing")?;
            self.check_stage(stage)?;
        }
        require(always_waits(&plan.stages), "the plan acts for ever")
    }

    fn check_stage(&self, stage: &Stage) -> Result<(), String> {
        match stage {
            Stage::Wait { reads, .. } => {
                (reads.iter()).try_for_each(|read| self.said(read.from, read.message).map(drop))
            }
            Stage::Send { translation, .. } => {
                let count = self.component.mediator.translations.len();
                require((*translation as usize) < count, "a translation is missing")
            }
            Stage::Drop {
                from: side,
                message,
                ..
            }
            | Stage::Answer {
                to: side, message, ..
            } => self.said(*side, *message).map(drop),
        }
    }
}

/// Whether every chain of actions comes to a wait.
fn always_waits(stages: &[Stage]) -> bool {
    let mut reached_from = vec![None; stages.len()];
    (0..stages.len()).all(|start| {
        let mut at = start;
        while let Some((stage, mark)) = stages.get(at).zip(reached_from.get_mut(at)) {
            match (stage, *mark) {
                (Stage::Wait { .. }, _) => break,
                (_, Some(earlier)) => return earlier != start,
                (_, None) => *mark = Some(start),
            }
            at = stage
                .successors()
                .first()
                .map_or(usize::MAX, |next| next.index());
        }
        true
    })
}
