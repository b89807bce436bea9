//! Gives every field that a receiver expects a source on the other side.

use sessc_ir::expr::Expr;
use sessc_ir::mediator::{Acknowledgement, Computed, Kept, Side, Translation};
use sessc_ir::monitor::SlotId;
use sessc_ir::types::{Field, RecordType, Type};

use super::codes::{CONTRADICTION, MISFIT, NO_SOURCE, UNKNOWN_NAME};
use super::fit::fit;
use super::party::{Parties, Sided};
use super::permissions::select;
use super::syntax::{Declaration, Mapped};
use crate::diagnostic::Diagnostic;
use crate::expr::{self, Environment, Expression, Resolved, Typed};
use crate::source::Span;
use crate::syntax::tree::Name;

pub(super) type Records<'a> = &'a dyn Fn(&Name) -> Option<RecordType>;

#[derive(Clone, Default)]
pub(super) struct Translations {
    pub all: Vec<Translation>,
    /// Where each insert is declared, and whether it may decide a choice.
    pub inserts: Vec<Option<(Span, bool)>>,
    pub kept: Vec<Kept>,
    pub needs: Vec<Need>,
    /// Why some cannot be made. That matters only to a proxy that translates.
    pub opaque: Vec<Diagnostic>,
    /// Some value is computed or converted, and not just copied.
    pub change_values: bool,
}

/// A translation reads an earlier message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Need {
    pub translation: usize,
    pub message: Sided,
    /// Whichever came last will do. Otherwise each is used once, unless no other can follow.
    pub takes_latest: bool,
}

struct Scope<'a> {
    parties: &'a Parties<'a>,
    records: Records<'a>,
    source: Option<Sided>,
    out: &'a mut Translations,
}

pub(super) fn build(
    declaration: &Declaration,
    parties: &Parties<'_>,
    records: Records<'_>,
) -> Result<Translations, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let maps = targets(declaration.maps.iter(), parties, &mut errors);
    let inserts = declaration.inserts.iter().map(|insert| &insert.message);
    let inserts = targets(inserts, parties, &mut errors);
    let mut out = Translations::default();
    let mut add = |target, source, written, insert| {
        let mut scope = Scope {
            parties,
            records,
            source,
            out: &mut out,
        };
        let translation = scope.translation(target, written);
        out.all.push(translation?);
        out.inserts.push(insert);
        Ok(())
    };
    for target in parties.all().filter(|it| !parties.is_said(*it)) {
        let map = maps.iter().find(|(mapped, _)| *mapped == target);
        let map = map.map(|(_, index)| &declaration.maps[*index]);
        match (parties.counterpart(target), map) {
            (None, None) => {}
            (None, Some(map)) => errors.push(nothing_to_map(map)),
            (source, _) => errors.extend(add(target, source, map, None).err()),
        }
    }
    for (target, index) in inserts {
        let insert = &declaration.inserts[index];
        let place = (insert.message.selector.label.span, insert.is_default);
        errors.extend(add(target, None, Some(&insert.message), Some(place)).err());
    }
    if errors.is_empty() {
        Ok(out)
    } else {
        Err(errors)
    }
}

/// The messages that each statement is for, with the statement's position.
fn targets<'d>(
    statements: impl Iterator<Item = &'d Mapped>,
    parties: &Parties<'_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<(Sided, usize)> {
    let mut found: Vec<(Sided, usize)> = Vec::new();
    for (index, Mapped { selector, .. }) in statements.enumerate() {
        for target in select(selector, false, parties, errors) {
            if found.iter().any(|(earlier, _)| *earlier == target) {
                let message = format!("`{}` already has its values", selector.label);
                errors.push(Diagnostic::new(CONTRADICTION, selector.label.span, message));
            }
            found.push((target, index));
        }
    }
    found
}

fn nothing_to_map(map: &Mapped) -> Diagnostic {
    let label = &map.selector.label;
    let message = format!("nothing sends `{label}`, so there is nothing to map");
    Diagnostic::new(UNKNOWN_NAME, label.span, message)
        .help("to have the proxy send it, write `insert`")
}

impl Scope<'_> {
    fn translation(
        &mut self,
        target: Sided,
        written: Option<&Mapped>,
    ) -> Result<Translation, Diagnostic> {
        let message = self.parties.message(target);
        let given = written.map_or(&[][..], |written| &written.fields);
        for (index, (name, _)) in given.iter().enumerate() {
            let known = message.fields.iter().map(|field| &field.name);
            if !known.clone().any(|known| *known == name.text) {
                let receiver = self.parties.speaker(target);
                let text = format!(
                    "{receiver} expects no field `{name}` in `{}`",
                    message.label
                );
                return Err(
                    Diagnostic::new(UNKNOWN_NAME, name.span, text).suggest(&name.text, known)
                );
            }
            if given[..index]
                .iter()
                .any(|(other, _)| other.text == name.text)
            {
                let text = format!("`{name}` is given twice");
                return Err(Diagnostic::new(CONTRADICTION, name.span, text));
            }
        }
        let payload = message.fields.iter().map(|field| {
            let value = match given.iter().find(|(name, _)| name.text == field.name) {
                Some((_, expression)) => self.computed(expression, &field.ty)?,
                None => self.copied(target, field, written)?,
            };
            let name = format!("{}.{}", message.label, field.name);
            Ok(Computed { name, value })
        });
        Ok(Translation {
            payload: payload.collect::<Result<_, Diagnostic>>()?,
            to: target.0,
            message: target.1,
            source: self.source.map(|source| source.1),
            acknowledgement: Acknowledgement::None,
        })
    }

    fn computed(&mut self, expression: &Expression, ty: &Type) -> Result<Expr, Diagnostic> {
        self.out.change_values = true;
        let typed = expr::check(expression, Some(ty), self).map(|typed| typed.expr);
        typed.or_else(|error| match expr::check(expression, None, self) {
            Ok(typed) if expr::constant(&typed.expr).is_none() => {
                fit(typed.expr, &typed.ty, ty).map_err(|_| error)
            }
            _ => Err(error),
        })
    }

    fn own_field(&self, name: &str) -> Option<(u32, &Field)> {
        let fields = &self.parties.message(self.source?).fields;
        (0..).zip(fields).find(|(_, field)| field.name == name)
    }

    fn copied(
        &mut self,
        target: Sided,
        field: &Field,
        written: Option<&Mapped>,
    ) -> Result<Expr, Diagnostic> {
        let parties = self.parties;
        let (label, name) = (&parties.message(target).label, &field.name);
        let (receiver, expected_at) = (parties.speaker(target), parties.span(target));
        let place = written.map(|written| written.selector.label.span);
        let place = place
            .or(self.source.map(|it| parties.span(it)))
            .unwrap_or(expected_at);
        let error = |code, message: String| match place == expected_at {
            true => Diagnostic::new(code, place, message),
            false => Diagnostic::new(code, place, message).related(
                expected_at,
                format!("{receiver} expects `{name}: {}`", field.ty),
            ),
        };
        let Some((index, source)) = self.own_field(name) else {
            let verb = if self.source.is_some() {
                "map"
            } else {
                "insert"
            };
            let message = format!("nothing gives `{name}` of `{label}` a value");
            let help = format!("give it one, as in `{verb} {label}({name} = …);`");
            return Err(error(NO_SOURCE, message).help(help));
        };
        let is_same = source.ty == field.ty;
        let fitted = fit(Expr::Input(index), &source.ty, &field.ty).map_err(|cause| {
            error(
                MISFIT,
                format!("`{name}` of `{label}` cannot be passed on: {cause}"),
            )
        });
        self.out.change_values |= !is_same;
        match fitted {
            Err(error) if is_same => {
                self.out.opaque.push(
                    error.help("give the field a type such as `string`, or declare a record"),
                );
                Ok(Expr::Input(index))
            }
            other => other.map_err(|error| {
                error.help(format!("convert it, as in `map {label}({name} = …);`"))
            }),
        }
    }

    /// `label.field`, perhaps after `latest.` and the sender's role.
    fn earlier(&mut self, path: &[Name]) -> Result<Option<Resolved>, Diagnostic> {
        let parties = self.parties;
        let takes_latest = path.len() > 2 && path[0].text == "latest";
        let mut steps = usize::from(takes_latest);
        let sender = parties
            .roles
            .iter()
            .position(|role| role.text == path[steps].text);
        let sender = sender.filter(|_| path.len() > steps + 2);
        steps += usize::from(sender.is_some());
        let label = &path[steps];
        let mut fitting = parties.all().filter(|it| {
            let message = parties.message(*it);
            parties.is_said(*it)
                && message.label == label.text
                && sender.is_none_or(|sender| sender == message.from.index())
        });
        let error = |span, message: String| Diagnostic::new(UNKNOWN_NAME, span, message);
        let message = match (fitting.next(), fitting.next()) {
            (None, _) if steps == 0 => return Ok(None),
            (None, _) => return Err(error(label.span, format!("nothing sends `{label}`"))),
            (Some(only), None) => only,
            (Some(first), Some(_)) => {
                let sender = &parties.roles[parties.message(first).from.index()];
                let error = error(label.span, format!("several messages are called `{label}`"));
                return Err(error.help(format!("put its sender first, as in `{sender}.{label}`")));
            }
        };
        let fields = &parties.message(message).fields;
        let Some(name) = path.get(steps + 1) else {
            return Err(error(
                label.span,
                format!("`{label}` is a message: name one of its fields"),
            ));
        };
        let Some((index, field)) = (0..).zip(fields).find(|(_, field)| field.name == name.text)
        else {
            let error = error(name.span, format!("`{label}` has no field `{name}`"));
            return Err(error.suggest(&name.text, fields.iter().map(|field| &field.name)));
        };
        let translation = self.out.all.len();
        intern(
            &mut self.out.needs,
            Need {
                translation,
                message,
                takes_latest,
            },
        );
        let kept = Kept {
            from: message.0,
            message: message.1,
            field: index,
        };
        let slot = SlotId(intern(&mut self.out.kept, kept) as u32);
        Ok(Some(resolved(steps + 2, Expr::Slot(slot), field)))
    }
}

fn intern<T: PartialEq>(all: &mut Vec<T>, item: T) -> usize {
    all.iter()
        .position(|known| *known == item)
        .unwrap_or_else(|| {
            all.push(item);
            all.len() - 1
        })
}

fn resolved(steps: usize, expr: Expr, field: &Field) -> Resolved {
    let (ty, secret) = (field.ty.clone(), field.secret);
    let value = Typed { expr, ty, secret };
    Resolved { steps, value }
}

impl Environment for Scope<'_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        match self.own_field(&path[0].text) {
            Some((index, field)) => Ok(Some(resolved(1, Expr::Input(index), field))),
            None => self.earlier(path),
        }
    }

    fn names(&self) -> Vec<String> {
        let parties = self.parties;
        let fields = self
            .source
            .iter()
            .flat_map(|it| &parties.message(*it).fields);
        let said = parties.all().filter(|it| parties.is_said(*it));
        (fields.map(|field| field.name.clone()))
            .chain(said.map(|it| parties.message(it).label.clone()))
            .collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        (self.records)(name)
    }
}

impl Translations {
    /// A value that is secret on one side is secret on the other.
    pub fn spread_secrets(&self, parties: &mut Parties<'_>) {
        type Place = (Side, usize, usize);
        let mut flows: Vec<[Place; 2]> = Vec::new();
        for translation in &self.all {
            for (index, field) in translation.payload.iter().enumerate() {
                let target = (translation.to, translation.message.index(), index);
                field.value.walk(&mut |part| {
                    let source = match (part, translation.source) {
                        (Expr::Input(field), Some(source)) => {
                            (translation.to.other(), source, *field)
                        }
                        (Expr::Slot(slot), _) => {
                            let kept = self.kept[slot.index()];
                            (kept.from, kept.message, kept.field)
                        }
                        _ => return,
                    };
                    let source = (source.0, source.1.index(), source.2 as usize);
                    flows.extend([[source, target], [target, source]]);
                });
            }
        }
        loop {
            let field = |(side, message, field): Place| {
                &parties.sides[side].messages[message].fields[field]
            };
            let leaks = |[from, to]: &&[Place; 2]| {
                let (from, to) = (field(*from), field(*to));
                !to.secret && (from.secret || (from.ty.holds_secret() && from.ty != to.ty))
            };
            let Some(&[_, (side, message, field)]) = flows.iter().find(leaks) else {
                return;
            };
            parties.sides[side].messages[message].fields[field].secret = true;
        }
    }
}
