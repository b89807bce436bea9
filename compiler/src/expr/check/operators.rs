//! Comparison, arithmetic, `in` and `?:`.

use sessc_ir::expr::{Expr, Function, Operator, Relation};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::{Checked, Checker, Term, is_number, list_of};
use crate::diagnostic::Diagnostic;
use crate::expr::codes::MISMATCH;
use crate::expr::{Expression, Kind};

impl Checker<'_> {
    /// Checks two operands, each of which may settle the other's type.
    pub(super) fn operands(
        &mut self,
        a: &Expression,
        b: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Term, Term)> {
        let is_literal = |operand: &Expression| matches!(operand.kind, Kind::Literal(_));
        if is_empty_collection(a) && !is_empty_collection(b) || is_literal(b) && !is_literal(a) {
            let b = self.infer(b, hint)?;
            Ok((self.infer(a, hint.or(Some(&b.ty)))?, b))
        } else {
            let a = self.infer(a, hint)?;
            // A part of a document cannot say what an empty collection holds.
            let hint = hint.filter(|_| a.ty == Type::Dynamic && is_empty_collection(b));
            let b = self.infer(b, hint.or(Some(&a.ty)))?;
            Ok((a, b))
        }
    }

    pub(super) fn compare(
        &mut self,
        relation: Relation,
        a: &Expression,
        b: &Expression,
    ) -> Checked<Expr> {
        let (mut a, mut b) = self.operands(a, b, None)?;
        let orders = !matches!(relation, Relation::Equal | Relation::Unequal);
        let is_whole = |term: &Term| matches!(term.expr, Expr::Const(Value::Int(_)));
        let types = [&a.ty, &b.ty].map(|ty| *ty == Type::Dynamic);
        // A document's number may have a fraction, whatever the literal beside it has.
        if types[0] && is_whole(&b) || types[1] && is_whole(&a) {
            (a, b) = match types[0] {
                true => (a, b.adapted(&Type::Double)),
                false => (a.adapted(&Type::Double), b),
            };
        }
        let (a, b) = unify(a, b);
        if a.ty != b.ty && !(is_number(&a.ty) && is_number(&b.ty)) {
            let message = format!("`{}` cannot be compared with `{}`", a.ty, b.ty);
            return Err(clash(message, &a, &b));
        }
        if orders && !has_order(&a.ty) {
            return Err(clash(format!("values of `{}` have no order", a.ty), &a, &b));
        }
        Ok(Expr::Compare(relation, a.expr.into(), b.expr.into()))
    }

    pub(super) fn arithmetic(
        &mut self,
        operator: Operator,
        a: &Expression,
        b: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let (mut a, mut b) = self.operands(a, b, hint)?;
        let scales = matches!(operator, Operator::Multiply | Operator::Divide);
        if scales && (a.ty == Type::Duration || b.ty == Type::Duration) {
            (a, b) = (factor(a, operator), factor(b, operator));
        } else {
            (a, b) = unify(a, b);
        }
        if let Some(hint) = hint {
            (a, b) = (a.or_dynamic_as(hint), b.or_dynamic_as(hint));
        }
        let Some(ty) = result_of(operator, &a.ty, &b.ty) else {
            let symbol = ["+", "-", "*", "/", "%"][operator as usize];
            let message = format!("there is no `{} {symbol} {}`", a.ty, b.ty);
            return Err(clash(message, &a, &b));
        };
        Ok((Expr::Arithmetic(operator, a.expr.into(), b.expr.into()), ty))
    }

    pub(super) fn negate(
        &mut self,
        operand: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let term = (self.infer(operand, hint)?).or_dynamic_as(hint.unwrap_or(&Type::Double));
        match term.ty {
            Type::Int | Type::Double | Type::Duration => {
                Ok((Expr::Call(Function::Negate, vec![term.expr]), term.ty))
            }
            _ => Err(term.mismatch("`int`, `double` or `duration`")),
        }
    }

    pub(super) fn conditional(
        &mut self,
        condition: &Expression,
        yes: &Expression,
        no: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let condition = self.condition(condition)?;
        let (mut yes, mut no) = self.operands(yes, no, hint)?;
        if let Some(hint) = hint.filter(|_| yes.ty == no.ty) {
            let both_constant = [&yes, &no].iter().all(|t| matches!(t.expr, Expr::Const(_)));
            if both_constant || yes.ty == Type::Dynamic {
                (yes, no) = (yes.adapted(hint), no.adapted(hint));
            }
        }
        let (yes, no) = unify(yes, no);
        if yes.ty != no.ty {
            return Err(clash(
                "the two results have different types".into(),
                &yes,
                &no,
            ));
        }
        Ok((
            Expr::If(condition.into(), yes.expr.into(), no.expr.into()),
            yes.ty,
        ))
    }

    pub(super) fn membership(&mut self, item: &Expression, whole: &Expression) -> Checked<Expr> {
        if let Some(name) = item.as_text()
            && let Some(test) = self.presence(whole, &name)?
        {
            return Ok(test);
        }
        let (item, whole) = if is_empty_collection(whole) {
            let item = self.infer(item, None)?;
            let hint = match whole.kind {
                Kind::Map(_) => Type::Map(item.ty.clone().into(), Type::Bool.into()),
                _ => list_of(item.ty.clone()),
            };
            (item, self.infer(whole, Some(&hint))?)
        } else {
            let whole = self.infer(whole, None)?;
            (self.infer(item, member_type(&whole.ty))?, whole)
        };
        let whole = match &whole.ty {
            Type::Map(..) => whole,
            _ => whole.adapted(&list_of(item.ty.clone())),
        };
        let item = match (&whole.ty, member_type(&whole.ty)) {
            (Type::List(member), _) if is_number(member) && is_number(&item.ty) => item,
            (_, Some(member)) => item.into_type(member)?,
            (Type::String, None) => {
                let error = whole.mismatch("a list or a map");
                return Err(error.help("to look inside a string, write `text.contains(part)`"));
            }
            (_, None) => return Err(whole.mismatch("a list or a map")),
        };
        Ok(Expr::In(item.expr.into(), whole.expr.into()))
    }
}

/// The type of a list's items, or of a map's keys.
pub(super) fn member_type(collection: &Type) -> Option<&Type> {
    match collection {
        Type::List(member) | Type::Map(member, _) => Some(member),
        _ => None,
    }
}

pub(super) fn is_empty_collection(expression: &Expression) -> bool {
    matches!(expression.kind, Kind::List(_) | Kind::Map(_)) && expression.operands().is_empty()
}

pub(super) fn has_order(ty: &Type) -> bool {
    !matches!(
        ty,
        Type::List(_) | Type::Map(..) | Type::Record(_) | Type::Opaque(_) | Type::Dynamic
    )
}

/// Gives both the same type, if either can adapt to the other.
pub(super) fn unify(a: Term, b: Term) -> (Term, Term) {
    let a = a.adapted(&b.ty);
    let b = b.adapted(&a.ty);
    (a, b)
}

/// An operand beside a duration, as a number that can scale it.
fn factor(term: Term, operator: Operator) -> Term {
    match (&term.ty, operator) {
        (Type::Uint, _) => Term {
            expr: Expr::Call(Function::ToInt, vec![term.expr]),
            ty: Type::Int,
            span: term.span,
        },
        (_, Operator::Divide) => term.or_dynamic_as(&Type::Int),
        _ => term.or_dynamic_as(&Type::Double),
    }
}

fn result_of(operator: Operator, a: &Type, b: &Type) -> Option<Type> {
    use Operator::{Add, Divide, Multiply, Subtract};
    match (operator, a, b) {
        (_, Type::Int | Type::Uint, _)
        | (Add | Subtract | Multiply | Divide, Type::Double, _)
        | (Add | Subtract, Type::Duration, _)
        | (Add, Type::String | Type::Bytes | Type::List(_), _)
            if a == b =>
        {
            Some(a.clone())
        }
        (Subtract, Type::Timestamp, Type::Timestamp)
        | (Multiply, Type::Duration, Type::Int | Type::Double)
        | (Multiply, Type::Int | Type::Double, Type::Duration)
        | (Divide, Type::Duration, Type::Int) => Some(Type::Duration),
        (Add | Subtract, Type::Timestamp, Type::Duration)
        | (Add, Type::Duration, Type::Timestamp) => Some(Type::Timestamp),
        _ => None,
    }
}

pub(super) fn clash(message: String, a: &Term, b: &Term) -> Diagnostic {
    let error = Diagnostic::new(MISMATCH, b.span, message)
        .label(format!("this is `{}`", b.ty))
        .related(a.span, format!("this is `{}`", a.ty));
    match (&a.ty, &b.ty) {
        (Type::Dynamic, Type::Dynamic) => error.help("say what one of them is, as in `int(…)`"),
        (Type::Duration, other) | (other, Type::Duration) if is_number(other) => {
            error.help("give the number a unit, as in `5s` or `x * 1s`")
        }
        (a, b) if is_number(a) && is_number(b) && a != b => {
            error.help(format!("convert one of them, as in `{a}(…)`"))
        }
        _ => error,
    }
}
