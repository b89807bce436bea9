//! The expressions in a property, which read the trigger, the response and a role's variables.

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Slot, SlotId, SlotKind};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;

use crate::diagnostic::Diagnostic;
use crate::expr::codes::UNKNOWN_NAME;
use crate::expr::{self, Environment, Expression, Resolved, Typed};
use crate::graph::ScopeId;
use crate::plugin::Analysis;
use crate::source::Span;
use crate::syntax::tree::{Name, TypeExpression};

#[derive(Clone, Debug)]
pub struct Condition {
    /// `Expr::Input(n)` is the `n`th of `reads`.
    expr: Expr,
    pub reads: Vec<Read>,
    pub is_secret: bool,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub name: String,
    pub ty: Type,
    /// Absent for a field.
    pub slot: Option<SlotId>,
    /// The value is that of an earlier message, the trigger.
    pub is_old: bool,
}

/// What the names in one expression can mean.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub analysis: &'a Analysis<'a>,
    /// The label and the fields of the message that the expression stands on.
    pub own: (&'a str, &'a [Field]),
    /// Those of the trigger, unless that is the message.
    pub trigger: Option<(&'a str, &'a [Field])>,
    /// The fields of all responses. A plain name never means a field of the trigger in one
    /// alternative, and of the response in another.
    pub claimed: &'a [Field],
    pub slots: &'a [Slot],
    /// Earlier fields and loop variables can be read, and not only what `var` declares.
    pub reads_history: bool,
}

struct Reader<'a> {
    names: Names<'a>,
    reads: Vec<Read>,
}

impl Condition {
    pub fn check(expression: &Expression, ty: &Type, names: Names) -> Result<Self, Diagnostic> {
        let reads = Vec::new();
        let mut reader = Reader { names, reads };
        let Typed { expr, secret, .. } = expr::check(expression, Some(ty), &mut reader)?;
        Ok(Condition {
            expr,
            reads: reader.reads,
            is_secret: secret,
            span: expression.span,
        })
    }

    /// The expression, with what `value` gives in place of each name. It is also told how many
    /// comprehensions are around the name.
    pub fn bind_nested(&self, value: &mut dyn FnMut(&Read, u32) -> Expr) -> Expr {
        let mut expr = self.expr.clone();
        // An input's number says which read it is, and then how deep it stands.
        let count = self.reads.len() as u32;
        expr.rewrite(&mut |part| {
            if let Expr::Each(_, _, body) = part {
                body.rewrite(&mut |inner| {
                    if let Expr::Input(index) = inner {
                        *index += count;
                    }
                });
            }
        });
        expr.rewrite(&mut |part| {
            if let Expr::Input(index) = *part {
                *part = value(&self.reads[(index % count) as usize], index / count);
            }
        });
        expr
    }

    pub fn bind(&self, mut value: impl FnMut(&Read) -> Expr) -> Expr {
        self.bind_nested(&mut |read, _| value(read))
    }
}

impl Read {
    /// The field of this name among `fields`. For a variable, the value is unknown.
    pub fn field_in(&self, fields: &[Field]) -> Expr {
        let position = fields
            .iter()
            .position(|field| field.name == self.name && field.ty == self.ty);
        let position = position.filter(|_| self.slot.is_none());
        position.map_or(Expr::Const(Value::Unknown), |index| {
            Expr::Input(index as u32)
        })
    }
}

impl Names<'_> {
    fn field(&self, name: &str, is_old: bool) -> Option<(Read, bool)> {
        let (_, fields) = if is_old { self.trigger? } else { self.own };
        let field = fields.iter().find(|field| field.name == name)?;
        let read = Read {
            name: name.to_owned(),
            ty: field.ty.clone(),
            slot: None,
            is_old,
        };
        Some((read, field.holds_secret()))
    }

    fn variable(&self, name: &str, is_old: bool) -> Option<(Read, bool)> {
        (0..)
            .zip(self.slots)
            .find_map(|(id, slot)| match &slot.kind {
                SlotKind::Value { ty, .. }
                    if slot.name == name && (slot.shared || self.reads_history) =>
                {
                    let read = Read {
                        name: name.to_owned(),
                        ty: ty.clone(),
                        slot: Some(SlotId(id)),
                        is_old,
                    };
                    Some((read, false))
                }
                _ => None,
            })
    }

    fn plain(&self, name: &str) -> Option<(Read, bool)> {
        let is_claimed = self.claimed.iter().any(|field| field.name == name);
        (self.field(name, false))
            .or_else(|| self.variable(name, false).filter(|_| !is_claimed))
            .or_else(|| self.field(name, true).filter(|_| !is_claimed))
    }

    /// Whether `name`, before a dot, means the trigger of a response. `None` if it is no message.
    fn qualifier(&self, name: &str) -> Option<bool> {
        let is_trigger = name == "trigger" || self.trigger.is_some_and(|(label, _)| label == name);
        match name == self.own.0 && name != "trigger" {
            // Where both have one label, it would be a guess.
            true => (!is_trigger).then_some(false),
            false => is_trigger.then_some(self.trigger.is_some()),
        }
    }
}

impl Environment for Reader<'_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let (names, first) = (&self.names, &path[0]);
        let missing = |label: &str, name: &Name| {
            let message = format!("`{label}` does not always have a field `{name}`");
            Diagnostic::new(UNKNOWN_NAME, name.span, message)
        };
        let (steps, (read, secret)) = match (names.plain(&first.text), path.get(1)) {
            (Some(found), _) => (1, found),
            (None, Some(name)) if let Some(is_old) = names.qualifier(&first.text) => {
                let found = (names.field(&name.text, is_old))
                    .or_else(|| names.variable(&name.text, is_old));
                (2, found.ok_or_else(|| missing(&first.text, name))?)
            }
            _ if names.claimed.iter().any(|field| field.name == first.text) => {
                let help = "a `where` covers the responses since the one before; put those that need none last";
                return Err(missing(names.own.0, first).help(help));
            }
            _ => return Ok(None),
        };
        let value = Typed {
            expr: Expr::Input(self.reads.len() as u32),
            ty: read.ty.clone(),
            secret,
        };
        self.reads.push(read);
        Ok(Some(Resolved { steps, value }))
    }

    fn names(&self) -> Vec<String> {
        let messages = self.names.trigger.into_iter().chain([self.names.own]);
        let fields = messages
            .flat_map(|(_, fields)| fields)
            .map(|field| &field.name);
        let slots = self.names.slots.iter().map(|slot| &slot.name);
        fields
            .chain(slots)
            .cloned()
            .chain(["trigger".to_owned()])
            .collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        let written = TypeExpression {
            name: name.clone().into(),
            arguments: Vec::new(),
            span: name.span,
        };
        match (self.names.analysis.resolve_type)(&written, ScopeId::default()) {
            Ok(Type::Record(record)) => Some(record),
            _ => None,
        }
    }
}
