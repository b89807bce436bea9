//! Names, fields, indexing and tests of presence.

use sessc_ir::expr::{Expr, Function};
use sessc_ir::types::{RecordType, Type};
use sessc_ir::value::Value;

use super::{Checked, Checker, Term, list_of};
use crate::diagnostic::{Diagnostic, closest, list};
use crate::expr::codes::{BAD_CALL, OPAQUE, UNKNOWN_FIELD, UNKNOWN_NAME};
use crate::expr::{Expression, Kind, Resolved};
use crate::syntax::tree::Name;

impl Checker<'_> {
    pub(super) fn select(
        &mut self,
        expression: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let term = match &expression.kind {
            Kind::Member(whole, name) if whole.as_path().is_none() => {
                let whole = self.infer(whole, None)?;
                self.member(whole, name)?
            }
            Kind::Index(whole, key) if expression.as_path().is_none() => self.index(whole, key)?,
            _ => self.path(&expression.as_path().unwrap_or_default(), hint)?,
        };
        if let Type::Opaque(name) = &term.ty {
            let message = format!("this has the opaque type `{name}`, which nothing can read");
            let error = Diagnostic::new(OPAQUE, expression.span, message);
            return Err(error.help("give the field a type such as `string`, or declare a record"));
        }
        Ok((term.expr, term.ty))
    }

    fn item_depth(&self, name: &Name) -> Option<usize> {
        (self.items.iter().rev()).position(|(item, _)| *item == name.text)
    }

    fn path(&mut self, path: &[Name], hint: Option<&Type>) -> Checked {
        let first = &path[0];
        let (steps, expr, ty) = if let Some(depth) = self.item_depth(first) {
            let (_, ty) = &self.items[self.items.len() - 1 - depth];
            (1, Expr::Item(depth as u32), ty.clone())
        } else if let Some(Resolved { steps, value }) = self.environment.resolve(path, hint)? {
            self.secret |= value.secret;
            (steps.clamp(1, path.len()), value.expr, value.ty)
        } else {
            let items = self.items.iter().map(|(name, _)| name.clone());
            let known = self.environment.names().into_iter().chain(items);
            let message = format!("there is no value called `{first}` here");
            let error = Diagnostic::new(UNKNOWN_NAME, first.span, message);
            return Err(error.suggest(&first.text, known));
        };
        let span = first.span.to(path[steps - 1].span);
        let root = Term { expr, ty, span };
        (path[steps..].iter()).try_fold(root, |whole, name| self.member(whole, name))
    }

    fn member(&mut self, whole: Term, name: &Name) -> Checked {
        let (expr, ty) = match whole.ty {
            Type::Record(record) => {
                let index = field_index(&record, name)?;
                self.secret |= record.fields[index].secret;
                let ty = record.fields[index].ty.clone();
                (Expr::Field(whole.expr.into(), index as u32), ty)
            }
            Type::Map(key, item) if *key == Type::String && *item != Type::Dynamic => {
                (Expr::Index(whole.expr.into(), text(name).into()), *item)
            }
            _ if is_document(&whole.ty) => {
                let (document, path) = inside(whole.expr, name);
                (
                    Expr::Read(document, path, Type::Dynamic.into()),
                    Type::Dynamic,
                )
            }
            _ => return Err(no_fields(&whole, name)),
        };
        let span = whole.span.to(name.span);
        Ok(Term { expr, ty, span })
    }

    fn index(&mut self, whole: &Expression, key: &Expression) -> Checked {
        let whole = self.infer(whole, None)?;
        if let Some(name) = key.as_text().filter(|_| is_document(&whole.ty)) {
            return self.member(whole, &name);
        }
        let key = self.infer(key, None)?;
        let whole = whole.or_dynamic_as(&match key.ty {
            Type::Int => list_of(Type::Dynamic),
            _ => Type::Map(Type::String.into(), Type::Dynamic.into()),
        });
        let (key, item) = match &whole.ty {
            Type::List(item) => (key.into_type(&Type::Int)?, item),
            Type::Map(wanted, item) => (key.into_type(wanted)?, item),
            _ => return Err(whole.mismatch("a list or a map")),
        };
        Ok(Term {
            ty: Type::clone(item),
            span: whole.span.to(key.span),
            expr: Expr::Index(whole.expr.into(), key.expr.into()),
        })
    }

    /// The environment's own test for whether `whole` has the member `name`.
    pub(super) fn presence(&mut self, whole: &Expression, name: &Name) -> Checked<Option<Expr>> {
        match whole.as_path() {
            Some(mut path) if self.item_depth(&path[0]).is_none() => {
                path.push(name.clone());
                self.environment.presence(&path)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn has(&mut self, call: &Name, arguments: &[Expression]) -> Checked<Expr> {
        let selection = match arguments {
            [only] => match &only.kind {
                Kind::Member(whole, name) => Some((whole, name.clone())),
                Kind::Index(whole, key) => key.as_text().map(|name| (whole, name)),
                _ => None,
            },
            _ => None,
        };
        let Some((whole, name)) = selection else {
            let message = "`has` takes one field, as in `has(order.coupon)`";
            return Err(Diagnostic::new(BAD_CALL, call.span, message));
        };
        if let Some(test) = self.presence(whole, &name)? {
            return Ok(test);
        }
        let whole = self.infer(whole, None)?;
        Ok(match &whole.ty {
            ty if is_document(ty) => {
                let (document, path) = inside(whole.expr, &name);
                Expr::Present(document, path)
            }
            Type::Map(key, _) if **key == Type::String => {
                Expr::In(text(&name).into(), whole.expr.into())
            }
            _ => Expr::Call(Function::IsSet, vec![self.member(whole, &name)?.expr]),
        })
    }
}

fn is_document(ty: &Type) -> bool {
    match ty {
        Type::Map(key, item) => **key == Type::String && **item == Type::Dynamic,
        other => *other == Type::Dynamic,
    }
}

/// The document and the path in it that lead to the member `name` of `whole`.
fn inside(whole: Expr, name: &Name) -> (Box<Expr>, Vec<std::sync::Arc<str>>) {
    let (document, mut path) = match whole {
        Expr::Read(document, path, ty) if *ty == Type::Dynamic => (document, path),
        other => (other.into(), Vec::new()),
    };
    path.push(name.text.as_str().into());
    (document, path)
}

fn text(name: &Name) -> Expr {
    Expr::Const(Value::from(name.text.as_str()))
}

pub(super) fn field_index(record: &RecordType, name: &Name) -> Checked<usize> {
    let names = || record.fields.iter().map(|field| &field.name);
    names()
        .position(|known| *known == name.text)
        .ok_or_else(|| {
            let message = format!("`{}` has no field `{name}`", record.name);
            let error = Diagnostic::new(UNKNOWN_FIELD, name.span, message);
            match closest(&name.text, names()) {
                None if !record.fields.is_empty() => {
                    let known = names().map(|name| format!("`{name}`"));
                    error.help(format!("it has {}", list(known, "and")))
                }
                _ => error.suggest(&name.text, names()),
            }
        })
}

fn no_fields(whole: &Term, name: &Name) -> Diagnostic {
    let message = format!("`{}` has no field `{name}`", whole.ty);
    let error = Diagnostic::new(UNKNOWN_FIELD, name.span, message);
    match (&whole.ty, name.text.as_str()) {
        (Type::Opaque(_), _) => error.note("the type is opaque: sessc knows only its name"),
        (_, "size" | "length" | "len") => error.help("write `size(…)`"),
        (Type::List(_), _) => error.help(format!("for each item's, write `.map(x, x.{name})`")),
        _ => error,
    }
}
