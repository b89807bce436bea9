//! Gives each expression a type, and resolves it into the IR's tree.

mod calls;
mod literals;
mod operators;
mod paths;

use sessc_ir::Time;
use sessc_ir::expr::{EvalError, Expr, Scope};
use sessc_ir::monitor::SlotId;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

pub use self::calls::function_names;
use super::codes::{ALWAYS_FAILS, MISMATCH};
use super::{Environment, Expression, Kind, MAX_DEPTH, Typed, parse};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

type Checked<T = Term> = Result<T, Diagnostic>;

/// Checks `expression`, which must have the type `wanted` if that is given.
pub fn check(
    expression: &Expression,
    wanted: Option<&Type>,
    environment: &mut dyn Environment,
) -> Result<Typed, Diagnostic> {
    let mut checker = Checker {
        environment,
        items: Vec::new(),
        secret: false,
    };
    let Term { expr, ty, .. } = match wanted {
        Some(ty) => checker.expect(expression, ty)?,
        None => checker.infer(expression, None)?,
    };
    if expr.depth() > MAX_DEPTH {
        return Err(parse::too_deep(expression.span));
    }
    let secret = checker.secret;
    Ok(Typed { expr, ty, secret })
}

/// The value of an expression that reads nothing.
pub fn constant(expr: &Expr) -> Option<Result<Value, EvalError>> {
    struct Nothing;
    impl Scope for Nothing {
        fn input(&self, _: u32) -> Option<&Value> {
            None
        }
        fn slot(&self, _: SlotId) -> Option<&Value> {
            None
        }
        fn now(&self) -> Time {
            Time::default()
        }
    }
    let mut reads = false;
    expr.walk(&mut |part| reads |= matches!(part, Expr::Input(_) | Expr::Slot(_) | Expr::Now));
    (!reads).then(|| expr.eval(&Nothing))
}

struct Checker<'a> {
    environment: &'a mut dyn Environment,
    /// The items of the enclosing comprehensions, innermost last.
    items: Vec<(String, Type)>,
    secret: bool,
}

/// A checked part of an expression.
struct Term {
    expr: Expr,
    ty: Type,
    span: Span,
}

impl Checker<'_> {
    fn expect(&mut self, expression: &Expression, ty: &Type) -> Checked {
        self.infer(expression, Some(ty))?.into_type(ty)
    }

    /// `hint` settles what the expression alone leaves open, such as the type of `[]`.
    fn infer(&mut self, expression: &Expression, hint: Option<&Type>) -> Checked {
        let span = expression.span;
        let (expr, ty) = match &expression.kind {
            Kind::Literal(value) => (Expr::Const(value.clone()), literals::type_of(value)),
            Kind::Name(_) | Kind::Member(..) | Kind::Index(..) => self.select(expression, hint)?,
            Kind::Not(operand) => (Expr::Not(self.condition(operand)?.into()), Type::Bool),
            Kind::And(parts) => (Expr::And(self.conditions(parts)?), Type::Bool),
            Kind::Or(parts) => (Expr::Or(self.conditions(parts)?), Type::Bool),
            Kind::If(condition, yes, no) => self.conditional(condition, yes, no, hint)?,
            Kind::Negate(operand) => self.negate(operand, hint)?,
            Kind::Compare(relation, a, b) => (self.compare(*relation, a, b)?, Type::Bool),
            Kind::Arithmetic(operator, a, b) => self.arithmetic(*operator, a, b, hint)?,
            Kind::In(item, collection) => (self.membership(item, collection)?, Type::Bool),
            Kind::Call {
                receiver,
                name,
                arguments,
            } => self.call(receiver.as_deref(), name, arguments, hint)?,
            Kind::List(items) => self.list(items, hint, span)?,
            Kind::Map(entries) => self.map(entries, hint, span)?,
            Kind::Record(name, fields) => self.record(name, fields)?,
        };
        let expr = fold(expr, span)?;
        Ok(Term { expr, ty, span })
    }

    fn condition(&mut self, expression: &Expression) -> Checked<Expr> {
        Ok(self.expect(expression, &Type::Bool)?.expr)
    }

    fn conditions(&mut self, parts: &[Expression]) -> Checked<Vec<Expr>> {
        parts.iter().map(|part| self.condition(part)).collect()
    }
}

/// Computes now what no message can change, so that `x in ["a", "b"]` builds no list at run time.
fn fold(expr: Expr, span: Span) -> Checked<Expr> {
    let mut has_item = false;
    expr.walk(&mut |part| has_item |= matches!(part, Expr::Item(_)));
    if has_item {
        return Ok(expr);
    }
    match constant(&expr) {
        None | Some(Err(EvalError::Unknown)) => Ok(expr),
        Some(Ok(value)) => Ok(Expr::Const(value)),
        Some(Err(cause)) => {
            let message = format!("this always fails: {cause}");
            Err(Diagnostic::new(ALWAYS_FAILS, span, message))
        }
    }
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int | Type::Uint | Type::Double)
}

/// Whether converting the dynamic parts of `from` can give `to`.
fn converts(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Dynamic, _) => true,
        (Type::List(from), Type::List(to)) => converts(from, to),
        (Type::Map(key, from), Type::Map(wanted, to)) => key == wanted && converts(from, to),
        _ => false,
    }
}

impl Term {
    /// This term as a `ty`, if it is one, is dynamic, or is a whole number that fits.
    fn adapted(self, ty: &Type) -> Term {
        let expr = match (self.expr, ty) {
            (expr, _) if self.ty == *ty => expr,
            (Expr::Const(Value::Int(n)), Type::Uint) if n >= 0 => {
                Expr::Const(Value::Uint(n as u64))
            }
            (Expr::Const(Value::Int(n)), Type::Double) if n.unsigned_abs() < 1 << 53 => {
                Expr::Const(Value::Double(n as f64))
            }
            (Expr::Read(document, path, _), _) if self.ty == Type::Dynamic => {
                Expr::Read(document, path, ty.clone().into())
            }
            (expr, _) if converts(&self.ty, ty) => {
                Expr::Read(expr.into(), Vec::new(), ty.clone().into())
            }
            (expr, _) => return Term { expr, ..self },
        };
        let (ty, span) = (ty.clone(), self.span);
        Term { expr, ty, span }
    }

    /// Converts a dynamic term to `ty`, and leaves any other as it is.
    fn or_dynamic_as(self, ty: &Type) -> Term {
        match self.ty {
            Type::Dynamic => self.adapted(ty),
            _ => self,
        }
    }

    fn into_type(self, ty: &Type) -> Checked {
        let term = self.adapted(ty);
        if term.ty == *ty {
            return Ok(term);
        }
        let error = term.mismatch(&format!("`{ty}`"));
        Err(match (&term.ty, ty) {
            (found, Type::Duration) if is_number(found) => match term.expr {
                Expr::Const(Value::Int(n)) => error.help(format!("give it a unit, as in `{n}s`")),
                _ => error.help("give it a unit, as in `x * 1s`"),
            },
            (found, _) if is_number(found) && is_number(ty) => {
                error.help(format!("convert it with `{ty}(…)`"))
            }
            _ => error,
        })
    }

    fn mismatch(&self, wanted: &str) -> Diagnostic {
        let message = format!("expected {wanted}, found `{}`", self.ty);
        Diagnostic::new(MISMATCH, self.span, message)
    }
}

fn list_of(item: Type) -> Type {
    Type::List(Box::new(item))
}
