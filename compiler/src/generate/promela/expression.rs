//! Expressions as Promela, which has 32-bit integers and nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::expr::{Expr, Function, Operator, Relation};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::model::Text;

/// An operand can be written several times, so nesting can multiply the length. It is counted in
/// blanks, of which there are two for each operator and none in a name.
const MOST_BLANKS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    /// The number of a string. It can only be compared for equality.
    Text,
}

#[derive(Clone)]
pub struct Number {
    pub code: String,
    pub kind: Kind,
    /// It can be computed only if all of these hold, in this order.
    pub needs: Vec<String>,
}

pub type Texts = BTreeMap<Arc<str>, Text>;

/// Every method gives `None` for what Promela cannot say.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub texts: &'a Texts,
    /// Gives the value of an `Expr::Input` or an `Expr::Slot`.
    pub leaf: &'a dyn Fn(&Expr) -> Option<Number>,
}

impl Kind {
    pub fn of(ty: &Type) -> Option<Kind> {
        match ty {
            Type::Bool => Some(Kind::Bool),
            Type::Int => Some(Kind::Signed),
            Type::Uint => Some(Kind::Unsigned),
            Type::String => Some(Kind::Text),
            _ => None,
        }
    }

    pub fn declared(self) -> &'static str {
        if self == Kind::Bool { "bool" } else { "int" }
    }

    pub fn named(self, code: impl Into<String>) -> Number {
        Number {
            code: code.into(),
            kind: self,
            needs: Vec::new(),
        }
    }
}

/// The conditions joined by `&&`.
pub fn all(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " && ", "true")
}

pub fn any(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " || ", "false")
}

fn join(parts: impl IntoIterator<Item = String>, operator: &str, neutral: &str) -> String {
    match &Vec::from_iter(parts.into_iter().filter(|part| part != neutral))[..] {
        [] => neutral.to_owned(),
        [only] => only.clone(),
        parts => format!("({})", parts.join(operator)),
    }
}

fn is_short(code: &str) -> bool {
    code.matches(' ').count() <= MOST_BLANKS
}

/// Whether an expression that Promela can say may end in an error.
pub fn can_fail(expr: &Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |part| {
        found |= match part {
            Expr::Arithmetic(operator, ..) => {
                !matches!(operator, Operator::Add | Operator::Multiply)
            }
            _ => matches!(part, Expr::Call(Function::ToUint, _)),
        }
    });
    found
}

impl Writer<'_> {
    /// That a condition is `wanted`, and so does not fail.
    pub fn is(self, expr: &Expr, wanted: bool) -> Option<String> {
        let each = |parts: &[Expr]| {
            parts
                .iter()
                .map(|part| self.is(part, wanted))
                .collect::<Option<Vec<_>>>()
        };
        let code = match expr {
            Expr::And(parts) | Expr::Or(parts) if matches!(expr, Expr::And(_)) == wanted => {
                all(each(parts)?)
            }
            Expr::And(parts) | Expr::Or(parts) => any(each(parts)?),
            Expr::Not(operand) => self.is(operand, !wanted)?,
            Expr::Compare(relation, a, b) => self.compare(*relation, a, b, wanted)?,
            Expr::In(item, whole) => {
                let members: Vec<Expr> = match &**whole {
                    Expr::List(members) if !members.iter().any(can_fail) => members.clone(),
                    Expr::Const(Value::List(members)) => {
                        members.iter().cloned().map(Expr::Const).collect()
                    }
                    _ => return None,
                };
                let equal =
                    |member: Expr| Expr::Compare(Relation::Equal, item.clone(), member.into());
                self.is(&Expr::Or(members.into_iter().map(equal).collect()), wanted)?
            }
            _ => {
                let Number { code, needs, .. } = self.number(expr)?;
                all(needs
                    .into_iter()
                    .chain([if wanted { code } else { format!("!({code})") }]))
            }
        };
        is_short(&code).then_some(code)
    }

    fn compare(self, relation: Relation, a: &Expr, b: &Expr, wanted: bool) -> Option<String> {
        let (a, b) = (self.number(a)?, self.number(b)?);
        let (yes, no) = match relation {
            Relation::Equal => ("==", "!="),
            Relation::Unequal => ("!=", "=="),
            _ if a.kind == Kind::Text => return None,
            Relation::Less => ("<", ">="),
            Relation::LessOrEqual => ("<=", ">"),
            Relation::Greater => (">", "<="),
            Relation::GreaterOrEqual => (">=", "<"),
        };
        let test = format!("({} {} {})", a.code, if wanted { yes } else { no }, b.code);
        Some(all(a.needs.into_iter().chain(b.needs).chain([test])))
    }

    pub fn constant(self, value: &Value) -> Option<Number> {
        // The least integer has no literal, since its sign is an operator.
        let whole = |n: i64| match i32::try_from(n.checked_abs()?).ok()? {
            _ if n < 0 => Some(format!("({n})")),
            _ => Some(n.to_string()),
        };
        Some(match value {
            Value::Bool(value) => Kind::Bool.named(value.to_string()),
            Value::Int(n) => Kind::Signed.named(whole(*n)?),
            Value::Uint(n) => Kind::Unsigned.named(whole((*n).try_into().ok()?)?),
            Value::String(text) => Kind::Text.named(&self.texts.get(text)?.name),
            _ => return None,
        })
    }

    pub fn number(self, expr: &Expr) -> Option<Number> {
        let number = match expr {
            Expr::Const(value) => self.constant(value)?,
            Expr::Input(_) | Expr::Slot(_) => (self.leaf)(expr)?,
            Expr::Not(_) | Expr::And(_) | Expr::Or(_) | Expr::Compare(..) | Expr::In(..) => {
                let mut number = Kind::Bool.named(self.is(expr, true)?);
                if can_fail(expr) {
                    number
                        .needs
                        .push(any([number.code.clone(), self.is(expr, false)?]));
                }
                number
            }
            Expr::If(condition, yes, no) => {
                let (mut test, yes, no) =
                    (self.number(condition)?, self.number(yes)?, self.number(no)?);
                if !(yes.needs.is_empty() && no.needs.is_empty()) {
                    test.needs.push(format!(
                        "({} -> {} : {})",
                        test.code,
                        all(yes.needs),
                        all(no.needs)
                    ));
                }
                Number {
                    code: format!("({} -> {} : {})", test.code, yes.code, no.code),
                    kind: yes.kind,
                    needs: test.needs,
                }
            }
            Expr::Arithmetic(operator, a, b) => {
                arithmetic(*operator, self.number(a)?, self.number(b)?)?
            }
            Expr::Call(function, arguments) => call(
                *function,
                arguments
                    .iter()
                    .map(|it| self.number(it))
                    .collect::<Option<_>>()?,
            )?,
            _ => return None,
        };
        (is_short(&number.code) && is_short(&number.needs.join(" "))).then_some(number)
    }
}

fn arithmetic(operator: Operator, a: Number, b: Number) -> Option<Number> {
    let mut needs = [a.needs, b.needs].concat();
    let (kind, a, b) = (a.kind, a.code, b.code);
    let sign = match operator {
        _ if kind == Kind::Text => return None,
        Operator::Add => '+',
        Operator::Multiply => '*',
        Operator::Subtract => {
            needs.extend((kind == Kind::Unsigned).then(|| format!("({a} >= {b})")));
            '-'
        }
        Operator::Divide | Operator::Remainder => {
            needs.push(format!("({b} != 0)"));
            if operator == Operator::Divide {
                '/'
            } else {
                '%'
            }
        }
    };
    let code = format!("({a} {sign} {b})");
    Some(Number { code, kind, needs })
}

fn call(function: Function, arguments: Vec<Number>) -> Option<Number> {
    arguments
        .iter()
        .all(|it| matches!(it.kind, Kind::Signed | Kind::Unsigned))
        .then_some(())?;
    let mut needs = Vec::from_iter(arguments.iter().flat_map(|it| it.needs.clone()));
    let (code, kind) = match (function, &arguments[..]) {
        (Function::Negate, [a]) => (format!("(-{})", a.code), a.kind),
        (Function::ToInt, [a]) => (a.code.clone(), Kind::Signed),
        (Function::ToUint, [a]) => {
            needs.push(format!("({} >= 0)", a.code));
            (a.code.clone(), Kind::Unsigned)
        }
        (Function::Min, [a, b]) => (format!("({0} < {1} -> {0} : {1})", a.code, b.code), a.kind),
        (Function::Max, [a, b]) => (format!("({0} > {1} -> {0} : {1})", a.code, b.code), a.kind),
        _ => return None,
    };
    Some(Number { code, kind, needs })
}
