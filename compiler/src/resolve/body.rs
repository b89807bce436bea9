//! Checks the names inside one protocol.

use super::calls::Call;
use super::*;
use crate::syntax::tree::{Block, Message, Signature, Statement, StatementKind};

struct Walk<'a, 's> {
    names: &'a Names<'s>,
    id: DefinitionId,
    roles: Table<'s, ()>,
    arguments: Arguments,
    loops: Vec<&'s Name>,
    /// How many of `loops` lie outside the innermost region.
    outer_loops: usize,
    calls: &'a mut Vec<Call>,
    report: &'a mut Vec<Diagnostic>,
}

pub(super) fn check(
    names: &Names<'_>,
    id: DefinitionId,
    calls: &mut Vec<Call>,
    report: &mut Vec<Diagnostic>,
) {
    let protocol = names.definitions[id].syntax;
    distinct(
        protocol.parameters.iter().map(|(_, name)| name),
        "parameter",
        report,
    );
    let mut walk = Walk {
        names,
        id,
        roles: distinct(&protocol.roles, "role", report),
        arguments: Arguments::unknown(protocol),
        loops: Vec::new(),
        outer_loops: 0,
        calls,
        report,
    };
    let before = walk.report.len();
    protocol.at.iter().for_each(|role| walk.role(role));
    if walk.report.len() == before {
        walk.block(&protocol.body, true);
    }
}

impl<'s> Walk<'_, 's> {
    fn file(&self) -> FileId {
        self.names.definitions[self.id].file
    }

    fn block(&mut self, block: &'s Block, is_tail: bool) {
        for (index, statement) in block.statements.iter().enumerate() {
            if self.report.len() > MAX_ERRORS {
                return;
            }
            self.statement(statement, is_tail && index + 1 == block.statements.len());
        }
    }

    fn statement(&mut self, statement: &'s Statement, is_tail: bool) {
        match &statement.kind {
            StatementKind::Message(message) => self.message(message),
            StatementKind::Disconnect(one, other) => self.roles([one, other]),
            StatementKind::Choice {
                at,
                others,
                branches,
            } => {
                self.role(at);
                self.roles(others);
                branches
                    .iter()
                    .for_each(|branch| self.block(branch, is_tail));
            }
            StatementKind::Rec { label, body, .. } => {
                self.loops.push(label);
                self.block(body, is_tail);
                self.loops.pop();
            }
            StatementKind::Continue { label, .. } => self.jump(label),
            StatementKind::Do {
                protocol,
                arguments,
                roles,
            } => {
                self.roles(roles);
                match self.names.callee(protocol, roles, self.id) {
                    Ok(callee) => {
                        let (caller, span) = (self.id, statement.span);
                        self.calls.push(Call {
                            caller,
                            callee,
                            is_tail,
                            span,
                        });
                        self.call(callee, arguments, roles.len(), span);
                    }
                    Err(error) => self.report.push(error),
                }
            }
            StatementKind::Extension(_) => {}
            StatementKind::Region { blocks, .. } => {
                let outer = std::mem::replace(&mut self.outer_loops, self.loops.len());
                blocks.iter().for_each(|block| self.block(block, false));
                self.outer_loops = outer;
            }
        }
    }

    fn message(&mut self, message: &'s Message) {
        self.names.message(
            &message.signature,
            self.file(),
            &self.arguments,
            self.report,
        );
        self.role(&message.from);
        self.roles(&message.to);
        if let Some(same) = message.to.iter().find(|to| to.text == message.from.text) {
            // One end of a local protocol's message is written in its header.
            let same = std::cmp::max_by_key(same, &message.from, |end| end.span);
            let text = format!("{same} sends `{}` to itself", message.signature.label);
            self.report
                .push(Diagnostic::new(TO_ITSELF, same.span, text));
        }
    }

    fn roles(&mut self, roles: impl IntoIterator<Item = &'s Name> + Copy) {
        distinct(roles, "role", self.report);
        roles.into_iter().for_each(|role| self.role(role));
    }

    fn role(&mut self, role: &Name) {
        if !self.roles.contains_key(&*role.text) {
            let protocol = &self.names.definitions[self.id].syntax.name;
            let message = format!("`{role}` is not a role of `{protocol}`");
            let error = Diagnostic::new(UNKNOWN_ROLE, role.span, message)
                .help(format!("add `role {role}` to the header of `{protocol}`"));
            self.report
                .push(error.suggest(&role.text, self.roles.keys()));
        }
    }

    fn jump(&mut self, label: &Name) {
        let error = |message| Diagnostic::new(UNKNOWN_LOOP, label.span, message);
        match self.loops.iter().rposition(|open| open.text == label.text) {
            Some(depth) if depth >= self.outer_loops => {}
            Some(depth) => self.report.push(
                error(format!(
                    "`continue {label}` would leave a block that runs beside others"
                ))
                .related(self.loops[depth].span, "the loop is outside that block"),
            ),
            None => self.report.push(
                error(format!("there is no `rec {label}` around this"))
                    .suggest(&label.text, self.loops.iter().map(|open| &open.text)),
            ),
        }
    }

    fn call(&mut self, callee: DefinitionId, arguments: &[Signature], roles: usize, span: Span) {
        let callee = self.names.definitions[callee].syntax;
        // nuscr's `do P;` passes the roles of the same names.
        let roles = match roles == 0
            && callee
                .roles
                .iter()
                .all(|role| self.roles.contains_key(&*role.text))
        {
            true => callee.roles.len(),
            false => roles,
        };
        let counts = [
            ("role", callee.roles.len(), roles),
            ("argument", callee.parameters.len(), arguments.len()),
        ];
        for (what, wanted, given) in counts
            .into_iter()
            .filter(|(_, wanted, given)| wanted != given)
        {
            let plural = if wanted == 1 { "" } else { "s" };
            let message = format!(
                "`{}` takes {wanted} {what}{plural}, and is given {given}",
                callee.name
            );
            self.report.push(
                Diagnostic::new(ARGUMENTS, span, message)
                    .related(callee.name.span, "declared here"),
            );
        }
        self.names
            .arguments(arguments, callee, self.file(), &self.arguments, self.report);
    }
}
