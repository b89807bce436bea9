//! What expressions mean, where the `cel` crate cannot serve as the oracle.

use serde_json::json;
use sessc_ir::expr::{EvalError, Expr};
use sessc_ir::json::{self, Origin};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::support::Inputs;

fn inputs() -> Inputs {
    let body = json!({
        "id": 17, "big": "9007199254740993", "price": 1.5, "gone": null, "empty": "",
        "Part": {"PartNumber": "1", "ETag": "\"a\""},
        "items": [{"n": 1}, {"n": 2}],
    });
    let ints = Type::List(Type::Int.into());
    Inputs::default()
        .with("n", Type::Int, Value::Int(7))
        .with("u", Type::Uint, Value::Uint(3))
        .with("hidden", Type::Int, Value::Unknown)
        .with(
            "some",
            ints.clone(),
            vec![Value::Int(1), Value::Unknown].into(),
        )
        .with(
            "many",
            ints,
            Vec::from_iter((0..5000).map(Value::Int)).into(),
        )
        .with(
            "body",
            Type::Dynamic,
            json::read(&body, &Type::Dynamic, Origin::Body).unwrap(),
        )
}

fn outcome(text: &str) -> Result<bool, EvalError> {
    let inputs = inputs();
    let checked = inputs.check(text, Some(&Type::Bool));
    checked
        .unwrap_or_else(|error| panic!("{text}: {}", error.message))
        .expr
        .holds(&inputs)
}

fn assert_all_hold(texts: &[&str]) {
    for text in texts {
        assert_eq!(outcome(text), Ok(true), "{text}");
    }
}

#[test]
fn literals_read_as_in_cel() {
    assert_all_hold(&[
        "0x1f == 31 && 7u == uint(n) && 1e3 == 1000.0 && .5 == 0.5 && 2.5e-1 == 0.25",
        "-9223372036854775808 + 9223372036854775807 == -1",
        r#""\u00e9\x41\101\n" == "éAA" + '\012' && r"\d" == "\\d" && size(b"\xff\u00e9") == 3"#,
        "1h30m == 90m && 1.5s == 1500ms && 1d == 24h && 1us == 1000ns",
        "n /* seven */ == 7 // and no more",
    ]);
}

#[test]
fn whole_constants_adapt_to_the_other_operand() {
    assert_all_hold(&[
        "u + 1 == 4",
        "double(n) / 2 == 3.5",
        "u in [1, 3]",
        "[1, 2.5][0] == 1.0",
        "n > 6.5",
    ]);
}

#[test]
fn time_computes() {
    assert_all_hold(&[
        "n * 1s == 7s && u * 1m == 3m && 1s * 0.25 == 250ms && 1m / n < 9s",
        r#"timestamp("2024-02-29T23:00:00-02:00").getDate() == 1"#,
        r#"timestamp(n) + 1h - timestamp("1970-01-01T00:00:00Z") == 1h7s"#,
        r#"string(timestamp(0) + 1500ms) == "1970-01-01T00:00:01.500Z" && string(-90s) == "-90s""#,
    ]);
    assert!(matches!(
        outcome("timestamp(n * 100000000000) > timestamp(0)"),
        Err(EvalError::Failed(_))
    ));
}

#[test]
fn the_additions_to_cel_compute() {
    assert_all_hold(&[
        "[n, 2, 7, 2].distinct() == [7, 2] && ['b', 'a', 'b'].distinct() == ['b', 'a']",
        "[n, 2, 1].sum() == 10 && many.filter(x, x < 0).sum() == 0 && [1s, 2s].sum() == 3s",
        "min(n, 3) == 3 && max(n, 3) == 7",
        "{1: n, 2: 0}.without(2) == {1: 7} && size({1: n}.without(5)) == 1",
        r#"Part { n: n }.etag == "" && has(Part { n: n }.n) && !has(Part { n: n }.etag)"#,
    ]);
}

#[test]
fn an_unknown_decides_nothing_unless_the_rest_does() {
    for text in [
        "hidden > 0",
        "!(hidden > 0)",
        "hidden > 0 && n / (n - 7) > 0",
        "2 in some",
        "some == [1, 2]",
    ] {
        assert_eq!(outcome(text), Err(EvalError::Unknown), "{text}");
    }
    for text in [
        "hidden > 0 && n < 0",
        "some.all(x, x > 1)",
        "some == [2, 2]",
        "size([hidden]) == 2",
    ] {
        assert_eq!(outcome(text), Ok(false), "{text}");
    }
    assert_all_hold(&[
        "hidden > 0 || n > 0",
        "1 in some",
        "some.exists(x, x == 1)",
        "size(some) == 2",
    ]);
}

#[test]
fn too_much_work_is_neither_true_nor_false() {
    assert_all_hold(&[
        "many.all(x, x >= 0)",
        "many.filter(x, x < 100).all(x, x in many)",
    ]);
    for text in [
        "many.all(x, many.all(y, x + y >= 0))",
        "!many.exists(x, many.exists(y, x + y < 0))",
        "size(many.map(x, many + many)) > 0",
        r#"size(string(n).replace("", many.map(x, "aaaa").join()).replace("a", many.map(x, "bbbb").join())) > 0"#,
    ] {
        assert_eq!(outcome(text), Err(EvalError::TooCostly), "{text}");
    }
}

#[test]
fn documents_convert_where_a_type_is_needed() {
    assert_all_hold(&[
        r#"body.id == n + 10 && string(body.id) == "17" && body.price > 1"#,
        "body.big == 9007199254740993 && body.big != 9007199254740992",
        r#"body.missing.deeper == "" && body.missing + n == 7 && string(body.missing) == """#,
        "has(body.id) && !has(body.gone) && !has(body.missing.deeper) && !has(body.empty.child)",
        "body.items.map(i, int(i.n)) == [1, 2] && body.items[1].n == 2 && size(list(body.missing)) == 0",
        r#"body.Part.map(p, Part { n: p.PartNumber, etag: p.ETag.replace("\"", "") }) == [Part { n: 1, etag: "a" }]"#,
    ]);
    for text in [
        "body.gone == n",
        "int(body.price) == 1",
        r#"body.id == "17""#,
        "body.id.inner == n",
    ] {
        assert!(matches!(outcome(text), Err(EvalError::Failed(_))), "{text}");
    }
}

#[test]
fn constants_are_computed_once() {
    let checked = inputs().check("n in [1, 2 + 3]", None).unwrap();
    let list = Expr::Const(vec![Value::Int(1), Value::Int(5)].into());
    assert_eq!(checked.expr, Expr::In(Expr::Input(0).into(), list.into()));
}

#[test]
fn depth_is_refused_and_length_is_not() {
    let code = |text: String| inputs().check(&text, None).unwrap_err().code.id;
    assert_eq!(
        code(format!("{}n{}", "(".repeat(100_000), ")".repeat(100_000))),
        "E0003"
    );
    assert_eq!(code("!".repeat(100_000) + "true"), "E0003");
    assert_eq!(code("n".to_owned() + &" + n".repeat(100_000)), "E0502");
    assert_eq!(code("body".to_owned() + &".a".repeat(100_000)), "E0502");
    assert_eq!(
        outcome(&("n > 0".to_owned() + &" && n > 0".repeat(5_000))),
        Ok(true)
    );
}
