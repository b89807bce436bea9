//! Values as JSON, and trees that no compiler would write.

use std::sync::Arc;

use serde_json::json;
use sessc_ir::Time;
use sessc_ir::expr::{Expr, Fold, Function, Operator, Relation, Scope, TimePart};
use sessc_ir::json::{self, Origin, Secrets};
use sessc_ir::monitor::SlotId;
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::{Key, Nanos, Value};

fn field(name: &str, ty: Type) -> Field {
    let (name, secret) = (name.to_owned(), name == "card");
    Field { name, ty, secret }
}

fn fields() -> Vec<Field> {
    let line = RecordType {
        name: "Line".into(),
        fields: vec![field("unit_price", Type::Int), field("card", Type::String)],
    };
    vec![
        field("lines", Type::List(Type::Record(line).into())),
        field("id", Type::Uint),
        field("ratio", Type::Double),
        field("blob", Type::Bytes),
        field("ttl", Type::Duration),
        field("at", Type::Timestamp),
        field("names", Type::Map(Type::Int.into(), Type::String.into())),
        field("flags", Type::Map(Type::String.into(), Type::Bool.into())),
    ]
}

fn read(json: &serde_json::Value, origin: Origin) -> Result<Vec<Value>, String> {
    json::read_fields(json, &fields(), origin).map_err(|error| error.to_string())
}

#[test]
fn proto3_json_is_read_in_every_spelling_and_written_in_one() {
    let given = json!({
        "lines": [{"unitPrice": "9007199254740993", "card": "4111"}, {"unit_price": 2e3}],
        "id": u64::MAX, "ratio": "-Infinity", "blob": "-_8", "ttl": "-1.500s",
        "at": "2024-01-01T01:00:00.5+01:00", "names": {"-1": "a"}, "flags": {"withheld": true}, "other": null,
    });
    let written = json!({
        "lines": [{"unit_price": 9007199254740993_i64, "card": "4111"}, {"unit_price": 2000, "card": ""}],
        "id": u64::MAX, "ratio": "-Infinity", "blob": "+/8=", "ttl": "-1.5s",
        "at": "2024-01-01T00:00:00.500Z", "names": {"-1": "a"}, "flags": {"withheld": true},
    });
    let values = read(&given, Origin::Trace).unwrap();
    assert_eq!(
        json::write_fields(&values, &fields(), Secrets::Reveal),
        written
    );
    assert_eq!(read(&written, Origin::Body), Ok(values));
    let zeros = Vec::from_iter(fields().iter().map(|field| Value::zero(&field.ty)));
    assert_eq!(read(&json!({}), Origin::Body), Ok(zeros));
}

#[test]
fn an_error_names_the_field_and_never_the_value() {
    for (given, error) in [
        (
            json!({"id": null}),
            "`id` is a null that does not fit `uint`",
        ),
        (
            json!({"id": -1}),
            "`id` is a number that does not fit `uint`",
        ),
        (
            json!({"id": 1.5}),
            "`id` is a number that does not fit `uint`",
        ),
        (
            json!({"id": 9007199254740993.0}),
            "`id` is a number that does not fit `uint`",
        ),
        (
            json!({"lines": [{}, {"card": 4111}]}),
            "`lines[1].card` is a number that does not fit `string`",
        ),
        (
            json!({"lines": [{"unit_price": 1, "unitPrice": 2}]}),
            "`lines[0].unit_price` is given under both of its names",
        ),
        (
            json!({"names": {"4111": 1}}),
            "`names[…]` is a number that does not fit `string`",
        ),
        (
            json!({"names": {"1": "", "01": ""}}),
            "`names` has one key in two spellings",
        ),
        (
            json!({"flags": {"a": "true"}}),
            "`flags[…]` is a string that does not fit `bool`",
        ),
        (json!([]), "the payload is an array, not an object"),
    ] {
        assert_eq!(read(&given, Origin::Body), Err(error.to_owned()));
    }
}

#[test]
fn only_a_trace_can_withhold_a_value() {
    let mut values = read(&json!({"lines": [{"card": "4111"}]}), Origin::Body).unwrap();
    values[7] = Value::Unknown;
    let written = json::write_fields(&values, &fields(), Secrets::Withhold);
    assert_eq!(written["lines"][0]["card"], json!({"withheld": true}));
    values[0] = vec![Value::Record([Value::Int(0), Value::Unknown].into())].into();
    assert_eq!(read(&written, Origin::Trace), Ok(values));
    assert!(read(&written, Origin::Body).is_err());
}

fn samples() -> Vec<Value> {
    let (earliest, latest) = (Time(0), Time(1));
    let far = Nanos::new(i128::from(i64::MIN) * Nanos::PER_SECOND).unwrap();
    let mut all = vec![
        Value::Unknown,
        Value::Bool(true),
        Value::Uint(u64::MAX),
        "".into(),
        "aé".into(),
    ];
    all.extend([0, -1, 2, i64::MIN, i64::MAX].map(Value::Int));
    all.extend([0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::Double));
    all.extend([
        Value::Duration(far),
        Value::Timestamp(far),
        Value::Clock { earliest, latest },
    ]);
    all.extend([
        Value::Bytes([0xff].into()),
        Value::null(),
        all.clone().into(),
    ]);
    all.push(Value::Map(Arc::new(
        [(Key::Int(2), Value::Unknown), (Key::Bool(true), "a".into())].into(),
    )));
    all
}

#[test]
fn every_value_survives_the_irs_json() {
    let text = serde_json::to_string(&samples()).unwrap();
    let back: Vec<Value> = serde_json::from_str(&text).unwrap();
    assert_eq!(format!("{back:?}"), format!("{:?}", samples()));
}

#[test]
fn an_ill_typed_tree_fails_and_never_panics() {
    struct Nothing;
    impl Scope for Nothing {
        fn input(&self, _: u32) -> Option<&Value> {
            None
        }
        fn slot(&self, _: SlotId) -> Option<&Value> {
            None
        }
        fn now(&self) -> Time {
            Time(i64::MIN)
        }
    }
    use Function::*;
    let functions = [
        Negate,
        Size,
        IsSet,
        Min,
        Max,
        Sum,
        Without,
        ToBool,
        ToInt,
        ToUint,
        ToDouble,
        ToString,
        ToBytes,
        ToDuration,
        ToTimestamp,
        Contains,
        Trim,
        Replace,
        Split,
        Join,
        Substring,
        CharAt,
        IndexOf,
        LastIndexOf,
        Get(TimePart::FullYear),
        Get(TimePart::Milliseconds),
    ];
    let operators = [
        Operator::Add,
        Operator::Subtract,
        Operator::Multiply,
        Operator::Divide,
        Operator::Remainder,
    ];
    let mut leaves = Vec::from_iter(samples().into_iter().map(Expr::Const));
    leaves.extend([
        Expr::Now,
        Expr::Item(0),
        Expr::Input(9),
        Expr::Slot(SlotId(9)),
    ]);
    let mut failures = 0;
    for (a, b) in leaves
        .iter()
        .flat_map(|a| leaves.iter().map(move |b| (a, b)))
    {
        let (x, y) = (|| Box::new(a.clone()), || Box::new(b.clone()));
        let mut trees = vec![
            Expr::In(x(), y()),
            Expr::Index(x(), y()),
            Expr::If(x(), y(), y()),
            Expr::Field(x(), 99),
            Expr::Map(vec![(*x(), *y())]),
            Expr::Read(x(), vec!["a".into()], Type::Int.into()),
        ];
        trees.extend(
            [Relation::Equal, Relation::Less].map(|relation| Expr::Compare(relation, x(), y())),
        );
        trees.extend(operators.map(|operator| Expr::Arithmetic(operator, x(), y())));
        trees.extend(
            [Fold::All, Fold::ExistsOne, Fold::Map, Fold::Filter]
                .map(|fold| Expr::Each(fold, x(), y())),
        );
        for arguments in [
            vec![],
            vec![*x()],
            vec![*x(), *y()],
            vec![*x(), *x(), *y()],
            vec![*x(), *y(), *y()],
        ] {
            trees.extend(functions.map(|function| Expr::Call(function, arguments.clone())));
        }
        failures += trees
            .iter()
            .filter(|tree| tree.eval(&Nothing).is_err())
            .count();
    }
    assert!(failures > 50_000, "{failures}");
}
