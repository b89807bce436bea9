//! Functions, methods and comprehensions.

use sessc_ir::expr::{Expr, Fold, Function, Pattern, TimePart};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::operators::{clash, has_order, member_type, unify};
use super::{Checked, Checker, Term, is_number, list_of};
use crate::diagnostic::{Diagnostic, list};
use crate::expr::codes::{BAD_CALL, BAD_PATTERN};
use crate::expr::tree::COMPREHENSIONS;
use crate::expr::{Expression, Kind};
use crate::syntax::tree::Name;

/// The calls whose types are not in [`signatures`].
const GENERIC: [&str; 9] = [
    "has", "size", "list", "min", "max", "sum", "distinct", "without", "matches",
];

const TIME_PARTS: [(&str, TimePart); 10] = [
    ("getHours", TimePart::Hours),
    ("getMinutes", TimePart::Minutes),
    ("getSeconds", TimePart::Seconds),
    ("getMilliseconds", TimePart::Milliseconds),
    ("getFullYear", TimePart::FullYear),
    ("getMonth", TimePart::Month),
    ("getDate", TimePart::Date),
    ("getDayOfMonth", TimePart::DayOfMonth),
    ("getDayOfWeek", TimePart::DayOfWeek),
    ("getDayOfYear", TimePart::DayOfYear),
];

/// Every function and method, some of them more than once.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let typed = signatures().into_iter().map(|signature| signature.name);
    typed.chain(GENERIC).chain(COMPREHENSIONS)
}

/// A method's receiver is its first parameter, so `f(x, y)` and `x.f(y)` are the same call.
struct Signature {
    name: &'static str,
    function: Function,
    parameters: Vec<Type>,
    result: Type,
}

#[rustfmt::skip]
fn signatures() -> Vec<Signature> {
    use Function as F;
    use Type::{Bool, Bytes, Double, Duration, Int, String as Text, Timestamp, Uint};
    let mut all = Vec::new();
    let mut add = |name, function, parameters: &[Type], result: &Type| {
        all.push(Signature { name, function, parameters: parameters.to_vec(), result: result.clone() });
    };
    let conversions = [
        ("bool", F::ToBool, Bool, &[Text][..]),
        ("int", F::ToInt, Int, &[Uint, Double, Text, Timestamp]),
        ("uint", F::ToUint, Uint, &[Int, Double, Text]),
        ("double", F::ToDouble, Double, &[Int, Uint, Text]),
        ("string", F::ToString, Text, &[Bool, Int, Uint, Double, Bytes, Duration, Timestamp]),
        ("bytes", F::ToBytes, Bytes, &[Text]),
        ("duration", F::ToDuration, Duration, &[Text]),
        ("timestamp", F::ToTimestamp, Timestamp, &[Text, Int]),
    ];
    for (name, function, result, sources) in &conversions {
        for source in [result].into_iter().chain(*sources) {
            add(*name, *function, std::slice::from_ref(source), result);
        }
    }
    let texts = list_of(Text);
    add("contains", F::Contains, &[Text, Text], &Bool);
    add("startsWith", F::StartsWith, &[Text, Text], &Bool);
    add("endsWith", F::EndsWith, &[Text, Text], &Bool);
    add("indexOf", F::IndexOf, &[Text, Text], &Int);
    add("indexOf", F::IndexOf, &[Text, Text, Int], &Int);
    add("lastIndexOf", F::LastIndexOf, &[Text, Text, Int], &Int);
    add("lastIndexOf", F::LastIndexOf, &[Text, Text], &Int);
    add("lowerAscii", F::LowerAscii, &[Text], &Text);
    add("upperAscii", F::UpperAscii, &[Text], &Text);
    add("trim", F::Trim, &[Text], &Text);
    add("charAt", F::CharAt, &[Text, Int], &Text);
    add("substring", F::Substring, &[Text, Int], &Text);
    add("substring", F::Substring, &[Text, Int, Int], &Text);
    add("replace", F::Replace, &[Text, Text, Text], &Text);
    add("replace", F::Replace, &[Text, Text, Text, Int], &Text);
    add("split", F::Split, &[Text, Text], &texts);
    add("split", F::Split, &[Text, Text, Int], &texts);
    add("join", F::Join, std::slice::from_ref(&texts), &Text);
    add("join", F::Join, &[texts, Text], &Text);
    for (name, part) in TIME_PARTS {
        add(name, F::Get(part), &[Timestamp], &Int);
    }
    for (name, part) in &TIME_PARTS[..4] {
        add(name, F::Get(*part), &[Duration], &Int);
    }
    all
}

impl Checker<'_> {
    pub(super) fn call(
        &mut self,
        receiver: Option<&Expression>,
        name: &Name,
        arguments: &[Expression],
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        if receiver.is_none()
            && let Some(value) = self.environment.call(name, arguments)?
        {
            self.secret |= value.secret;
            return Ok((value.expr, value.ty));
        }
        let all: Vec<&Expression> = receiver.into_iter().chain(arguments).collect();
        match (name.text.as_str(), &all[..]) {
            (called, _) if COMPREHENSIONS.contains(&called) => {
                self.comprehension(receiver, name, arguments, hint)
            }
            ("has", _) if receiver.is_none() => Ok((self.has(name, arguments)?, Type::Bool)),
            ("size", [whole]) => Ok((size(self.infer(whole, None)?)?, Type::Int)),
            ("list", [whole]) => {
                let whole = (self.infer(whole, None)?).or_dynamic_as(&list_of(Type::Dynamic));
                match whole.ty {
                    Type::List(_) => Ok((whole.expr, whole.ty)),
                    _ => Err(whole.mismatch("a list or part of a document")),
                }
            }
            ("min", [a, b]) => self.extreme(Function::Min, a, b, hint),
            ("max", [a, b]) => self.extreme(Function::Max, a, b, hint),
            ("sum", [items]) => self.sum(items, hint),
            ("distinct", [items]) => {
                let items = self.infer(items, hint)?;
                match &items.ty {
                    Type::List(item)
                        if matches!(**item, Type::Bool | Type::Int | Type::Uint | Type::String) =>
                    {
                        Ok((Expr::Call(Function::Distinct, vec![items.expr]), items.ty))
                    }
                    _ => Err(items.mismatch("a list of booleans, integers or strings")),
                }
            }
            ("without", [map, key]) => {
                let map = self.infer(map, hint)?;
                let Type::Map(wanted, _) = &map.ty else {
                    return Err(map.mismatch("a map"));
                };
                let key = self.expect(key, wanted)?;
                Ok((
                    Expr::Call(Function::Without, vec![map.expr, key.expr]),
                    map.ty,
                ))
            }
            ("matches", [text, pattern]) => {
                let text = self.expect(text, &Type::String)?;
                let pattern = compile(self.expect(pattern, &Type::String)?)?;
                Ok((Expr::Matches(text.expr.into(), pattern), Type::Bool))
            }
            (called, _) if GENERIC.contains(&called) => {
                let message = format!("`{name}` does not take these arguments");
                let usage = match called {
                    "has" => "has(x.field)".to_owned(),
                    "min" | "max" => format!("{name}(a, b)"),
                    "without" => "map.without(key)".to_owned(),
                    "matches" => "text.matches(pattern)".to_owned(),
                    _ => format!("{name}(x)"),
                };
                Err(Diagnostic::new(BAD_CALL, name.span, message).help(format!("write `{usage}`")))
            }
            _ => self.overloaded(name, &all),
        }
    }

    fn overloaded(&mut self, name: &Name, arguments: &[&Expression]) -> Checked<(Expr, Type)> {
        let (overloads, others): (Vec<_>, Vec<_>) =
            (signatures().into_iter()).partition(|signature| signature.name == name.text);
        let Some(first) = overloads.first() else {
            let known = others.iter().map(|signature| signature.name);
            let message = format!("there is no function called `{name}`");
            let error = Diagnostic::new(BAD_CALL, name.span, message);
            return Err(match name.text.as_str() {
                "len" | "length" | "count" => error.help("did you mean `size`?"),
                "any" => error.help("did you mean `exists`?"),
                _ => error.suggest(&name.text, known.chain(GENERIC).chain(COMPREHENSIONS)),
            });
        };
        let mut terms = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            terms.push(self.infer(argument, first.parameters.get(position))?);
        }
        if let [only] = &terms[..]
            && only.ty == Type::Dynamic
            && first.function == Function::ToString
        {
            return Ok((spelt_out(only.expr.clone()), Type::String));
        }
        let fits = |(term, ty): (&Term, &Type)| term.ty == *ty || super::converts(&term.ty, ty);
        let chosen = overloads.iter().find(|Signature { parameters, .. }| {
            parameters.len() == terms.len() && terms.iter().zip(parameters).all(fits)
        });
        let Some(chosen) = chosen else {
            let spell = |types: Vec<String>| format!("`({})`", types.join(", "));
            let given = spell(terms.iter().map(|term| term.ty.to_string()).collect());
            let takes = (overloads.iter())
                .map(|s| spell(s.parameters.iter().map(Type::to_string).collect()));
            let message = format!("`{name}` takes {}, not {given}", list(takes, "or"));
            let error = Diagnostic::new(BAD_CALL, name.span, message);
            return Err(match terms.first().and_then(|term| member_type(&term.ty)) {
                Some(_) if name.text == "contains" => error.help("write `item in collection`"),
                _ => error,
            });
        };
        let adapted = terms.into_iter().zip(&chosen.parameters);
        let arguments = adapted.map(|(term, ty)| term.adapted(ty).expr).collect();
        Ok((
            Expr::Call(chosen.function, arguments),
            chosen.result.clone(),
        ))
    }

    fn extreme(
        &mut self,
        function: Function,
        a: &Expression,
        b: &Expression,
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let (a, b) = self.operands(a, b, hint)?;
        let (a, b) = unify(a, b);
        if a.ty != b.ty || !has_order(&a.ty) {
            return Err(clash(
                "expected two values of one ordered type".into(),
                &a,
                &b,
            ));
        }
        Ok((Expr::Call(function, vec![a.expr, b.expr]), a.ty))
    }

    fn sum(&mut self, items: &Expression, hint: Option<&Type>) -> Checked<(Expr, Type)> {
        let hint = list_of(hint.cloned().unwrap_or(Type::Int));
        let items = self.infer(items, Some(&hint))?.adapted(&hint);
        match &items.ty {
            Type::List(item) if is_number(item) || **item == Type::Duration => {
                let arguments = vec![items.expr, Expr::Const(Value::zero(item))];
                Ok((Expr::Call(Function::Sum, arguments), Type::clone(item)))
            }
            _ => Err(items.mismatch("a list of numbers or of durations")),
        }
    }

    fn comprehension(
        &mut self,
        range: Option<&Expression>,
        name: &Name,
        arguments: &[Expression],
        hint: Option<&Type>,
    ) -> Checked<(Expr, Type)> {
        let fold = match name.text.as_str() {
            "all" => Fold::All,
            "exists" => Fold::Exists,
            "exists_one" => Fold::ExistsOne,
            "filter" => Fold::Filter,
            _ => Fold::Map,
        };
        let parts = match (range, arguments.first().map(|item| &item.kind), arguments) {
            (Some(range), Some(Kind::Name(item)), [_, body]) => Some((range, item, None, body)),
            (Some(range), Some(Kind::Name(item)), [_, filter, body]) if fold == Fold::Map => {
                Some((range, item, Some(filter), body))
            }
            _ => None,
        };
        let Some((range, item, filter, body)) = parts else {
            let message = format!("`{name}` takes a name for the item, and then an expression");
            let error = Diagnostic::new(BAD_CALL, name.span, message);
            return Err(error.help(format!("write `items.{name}(x, …)`")));
        };
        let range = (self.infer(range, None)?).or_dynamic_as(&list_of(Type::Dynamic));
        let Some(member) = member_type(&range.ty).cloned() else {
            return Err(range.mismatch("a list or a map"));
        };
        self.items.push((item.text.clone(), member.clone()));
        let range = match filter {
            Some(filter) => Expr::Each(
                Fold::Filter,
                range.expr.into(),
                self.condition(filter)?.into(),
            ),
            None => range.expr,
        };
        let (body, ty) = match (fold, hint) {
            (Fold::Map, Some(Type::List(wanted))) => {
                let body = self.infer(body, Some(wanted))?.adapted(wanted);
                (body.expr, list_of(body.ty))
            }
            (Fold::Map, _) => self
                .infer(body, None)
                .map(|body| (body.expr, list_of(body.ty)))?,
            (Fold::Filter, _) => (self.condition(body)?, list_of(member)),
            _ => (self.condition(body)?, Type::Bool),
        };
        self.items.pop();
        Ok((Expr::Each(fold, range.into(), body.into()), ty))
    }
}

fn size(whole: Term) -> Checked<Expr> {
    let error = whole.mismatch("a string, bytes, a list or a map");
    match whole.ty {
        Type::String | Type::Bytes | Type::List(_) | Type::Map(..) => {
            Ok(Expr::Call(Function::Size, vec![whole.expr]))
        }
        Type::Dynamic => Err(error.help("say which it is: `size(string(…))` or `size(list(…))`")),
        _ => Err(error),
    }
}

/// Any scalar of a document as text, so that the number 17 in a body equals `17` in a path.
fn spelt_out(value: Expr) -> Expr {
    let text = Expr::Call(Function::ToString, vec![value.clone()]);
    match value {
        Expr::Read(document, path, _) => {
            let absent = Expr::Const(Value::from(""));
            Expr::If(
                Expr::Present(document, path).into(),
                text.into(),
                absent.into(),
            )
        }
        _ => text,
    }
}

fn compile(pattern: Term) -> Checked<Pattern> {
    let refuse = |message: String| Diagnostic::new(BAD_PATTERN, pattern.span, message);
    match &pattern.expr {
        Expr::Const(Value::String(source)) => Pattern::try_from(source.to_string())
            .map_err(|cause| refuse(format!("this is not a regular expression: {cause}"))),
        _ => Err(refuse("a pattern must be a constant".into())),
    }
}
