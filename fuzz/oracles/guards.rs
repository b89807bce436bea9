//! An expression that has a type gives a value of that type, or fails for another cause than a
//! type. It means the same when stored and when folded, and a withheld input never changes its value.
//!
//! An input is an expression, and perhaps the values of its names as JSON.

use std::sync::LazyLock;

use sessc_compiler::diagnostic::{Colour, Diagnostic, render};
use sessc_compiler::expr::{self, Environment, Expression, Resolved, Typed};
use sessc_compiler::source::SourceMap;
use sessc_compiler::syntax::toolkit::Context;
use sessc_compiler::syntax::tree::Name;
use sessc_ir::expr::{EvalError, Expr, MISTYPED, Scope};
use sessc_ir::json::{Origin, read_fields};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;
use sessc_proxy_runtime::codecs::Inputs;

use super::support::{MAIN, compile, files, halves, read};

const PROTOCOL: &str = "type R { n: int, s: string, l: list<double> }
global protocol P(role A, role B) {
  m(p: bool, i: int, u: uint, d: double, s: string, b: bytes, w: duration, t: timestamp,
    l: list<int>, k: list<string>, m: map<string, int>, r: R, q: list<R>) from A to B;
}";
const VALUES: &str = r#"{"p":true,"i":-3,"u":2,"d":1.5,"s":"aé,b","b":"/2E=","w":"90s","t":"2024-02-29T12:00:00Z","l":[1,2,2],"k":["a",""],"m":{"a":1},"r":{"n":1},"q":[{"s":"a"},{"l":[2]}]}"#;
const FORMS: [&str; 12] = [
    "p ? i * 2 + 0x1f % 3 - -1 : size(b'\\xff' + b) / 2",
    "u + 1u > 2 || d * 1e3 <= 0.5 && !(w / 2 == 1m30s)",
    "t - w < timestamp('2024-01-01T00:00:00Z') + 2 * 1h",
    "s.matches(r'^a\\w+') != (s + \"\\u00e9\" in k)",
    "has(m.a) && m['a'] in l + [i] && has(r.l)",
    "{'a': [1u], s: []}[s]",
    "q.map(x, R { n: x.n + i, l: [d, 1] }) == [r]",
    "l.filter(x, l.exists_one(y, x < y))[0]",
    "m.all(x, m[x] > 0) ? {} : m",
    "[[], [d]][i]",
    "s.replace('a', s, i).split(',', 2)",
    "-9223372036854775808 / i",
];
const CALLS: [&str; 11] = [
    "F(i)",
    "F(s)",
    "F(l)",
    "F(i, 2)",
    "s.F()",
    "s.F('a')",
    "s.F(1)",
    "t.F()",
    "k.F()",
    "m.F(s)",
    "l.F(x, x > i)",
];

static FIELDS: LazyLock<Vec<Field>> =
    LazyLock::new(|| compile(PROTOCOL, "")[0].monitor.messages[0].fields.clone());

pub fn seeds() -> Vec<Vec<u8>> {
    let calls = expr::function_names().flat_map(|name| CALLS.map(|call| call.replace('F', name)));
    let mut texts: Vec<_> = calls.filter(|call| check(call.as_bytes())).collect();
    texts.extend(FORMS.map(String::from));
    texts.push(format!(
        "[string(i * i), string(d), string(t + w), s]\0{VALUES}"
    ));
    for protocol in files("scr").into_iter().map(read) {
        let clauses = protocol.split(" where ").skip(1);
        texts.extend(clauses.filter_map(|it| it.split(';').next().map(String::from)));
    }
    texts.into_iter().map(String::into_bytes).collect()
}

pub fn check(input: &[u8]) -> bool {
    static USUAL: LazyLock<Vec<Value>> = LazyLock::new(|| values(VALUES.as_bytes()).unwrap());
    let (text, given) = halves(input);
    let Ok(text) = str::from_utf8(text) else {
        return false;
    };
    let inputs = Inputs(values(given).unwrap_or_else(|| USUAL.clone()).into());
    let mut sources = SourceMap::default();
    let file = sources.add(MAIN, text);
    let context = Context::new(file, &sources.file(file).text);
    let mut read = false;
    for grammar in [expr::expression, expr::nuscr_expression] {
        let error = match grammar(context.input()) {
            Ok((_, parsed)) => evaluate(&parsed, &inputs).err(),
            Err(sessc_compiler::nom::Err::Error(it) | sessc_compiler::nom::Err::Failure(it)) => {
                Some(it.into_diagnostic(&context))
            }
            Err(incomplete) => panic!("{incomplete:?}"),
        };
        match error {
            Some(error) => assert!(render(&error, &sources, Colour::Plain).starts_with("error")),
            None => read = true,
        }
        if read {
            break;
        }
    }
    read
}

fn values(json: &[u8]) -> Option<Vec<Value>> {
    read_fields(&serde_json::from_slice(json).ok()?, &FIELDS, Origin::Body).ok()
}

fn evaluate(parsed: &Expression, inputs: &Inputs) -> Result<(), Diagnostic> {
    let Typed { expr, ty, .. } = expr::check(parsed, None, &mut Names(None))?;
    let outcome = expr.eval(inputs);
    match &outcome {
        Ok(value) => assert!(has_type(value, &ty), "{value:?} is no {ty}"),
        Err(EvalError::TooCostly) => return Ok(()),
        Err(error) => assert!(
            ![MISTYPED, EvalError::Unknown].contains(error),
            "{error}: {expr:?}"
        ),
    }
    let stored: Expr = serde_json::from_str(&serde_json::to_string(&expr).unwrap()).unwrap();
    // As text, so that a NaN equals itself.
    assert_eq!(format!("{stored:?}"), format!("{expr:?}"));
    let Ok(value) = outcome else {
        return Ok(());
    };
    // A constant can take another numeric type, or fail in a branch that is never taken.
    if let Ok(folded) = expr::check(parsed, None, &mut Names(Some(inputs)))
        && folded.ty == ty
    {
        let folded = folded.expr.eval(inputs);
        assert!(
            folded.as_ref().is_ok_and(|it| may_be(it, &value)),
            "{folded:?} when folded, and else {value:?}"
        );
    }
    for withheld in 0..FIELDS.len() {
        let mut others = Inputs(inputs.0.clone());
        others.0[withheld] = Value::Unknown;
        match expr.eval(&others) {
            Ok(partial) => assert!(
                may_be(&partial, &value),
                "{partial:?} without input {withheld}, and else {value:?}"
            ),
            Err(error) => assert!(
                !matches!(error, EvalError::Failed(_)),
                "{error} without input {withheld}"
            ),
        }
    }
    Ok(())
}

fn has_type(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::List(items), Type::List(item)) => items.iter().all(|it| has_type(it, item)),
        (Value::Map(entries), Type::Map(key, item)) => {
            (entries.iter()).all(|(k, v)| has_type(&k.clone().into(), key) && has_type(v, item))
        }
        (Value::Record(values), Type::Record(RecordType { fields, .. })) => {
            values.len() == fields.len()
                && values.iter().zip(fields).all(|(v, f)| has_type(v, &f.ty))
        }
        _ => std::mem::discriminant(value) == std::mem::discriminant(&Value::zero(ty)),
    }
}

/// Whether the two are the same wherever `partial` is known.
fn may_be(partial: &Value, whole: &Value) -> bool {
    let all =
        |a: &[Value], b: &[Value]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| may_be(a, b));
    match (partial, whole) {
        (Value::Unknown, _) => true,
        (Value::Double(a), Value::Double(b)) => a == b || a.is_nan() && b.is_nan(),
        (Value::List(a), Value::List(b)) => all(a, b),
        (Value::Record(a), Value::Record(b)) => all(a, b),
        (Value::Map(a), Value::Map(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| may_be(a, b))
        }
        _ => partial == whole,
    }
}

/// With values, each name is a constant.
struct Names<'a>(Option<&'a Inputs>);

impl Environment for Names<'_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let found = (0..)
            .zip(&*FIELDS)
            .find(|(_, field)| field.name == path[0].text);
        Ok(found.map(|(index, field)| {
            let known = self.0.and_then(|inputs| inputs.input(index).cloned());
            let expr = known.map_or(Expr::Input(index), Expr::Const);
            let (ty, secret) = (field.ty.clone(), false);
            Resolved {
                steps: 1,
                value: Typed { expr, ty, secret },
            }
        }))
    }

    fn names(&self) -> Vec<String> {
        FIELDS.iter().map(|field| field.name.clone()).collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        FIELDS.iter().find_map(|field| match &field.ty {
            Type::Record(record) if record.name == name.text => Some(record.clone()),
            _ => None,
        })
    }
}
