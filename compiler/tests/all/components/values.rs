//! Where the fields of a translated message come from.

use sessc_ir::mediator::{Rejection, Side};

use super::support::*;

fn converting(from: &str, to: &str) -> Session {
    let types = "type Short { n: int } type Long { note: string, n: uint }\n";
    let own = format!("local protocol {{ a(x: {from}) to S; }}");
    Session::of(&(types.to_owned() + &system(&format!("a(x: {to}) from C to S;"), &own)))
}

#[test]
fn a_value_is_converted_exactly_or_refused() {
    let past_doubles = "9007199254740993";
    for (from, to, fits, converted, misfit) in [
        ("int", "uint", "7", "7", "-1"),
        ("uint", "int", "7", "7", "18446744073709551615"),
        ("double", "int", "7.0", "7", "7.5"),
        ("int", "double", "7", "7.0", past_doubles),
        ("list<int>", "list<uint>", "[1,2]", "[1,2]", "[1,-2]"),
        (
            "map<int, int>",
            "map<uint, double>",
            r#"{"1":2}"#,
            r#"{"1":2.0}"#,
            r#"{"-1":2}"#,
        ),
        (
            "list<Long>",
            "list<Short>",
            r#"[{"note":"x","n":1}]"#,
            r#"[{"n":1}]"#,
            r#"[{"n":18446744073709551615}]"#,
        ),
    ] {
        let mut session = converting(from, to);
        let refused = session.accept(Side::Component, &format!(r#"a {{"x":{misfit}}}"#));
        assert!(
            matches!(refused, Err(Rejection::Unfit { field, .. }) if field == "a.x"),
            "{from} to {to}"
        );
        assert_eq!(
            session.component(&format!(r#"a {{"x":{fits}}}"#)),
            format!(r#"forward a {{"x":{converted}}}"#)
        );
    }
}

#[test]
fn a_map_renames_computes_and_gives_defaults() {
    let own = r#"local protocol { a(code: int, same: bool) to S; b(total: int) from S; }
                 map a(sku = "n" + string(code), count = 1); map b(total = net + tax);"#;
    let role =
        "a(count: uint, same: bool, sku: string) from C to S; b(net: int, tax: int) from S to C;";
    let mut session = Session::of(&system(role, own));
    assert_eq!(
        session.component(r#"a {"code":7,"same":true}"#),
        r#"forward a {"count":1,"same":true,"sku":"n7"}"#
    );
    assert_eq!(
        session.network(r#"b {"net":4,"tax":1}"#),
        r#"deliver b {"total":5}"#
    );
}

#[test]
fn each_round_of_a_loop_uses_that_round_s_values() {
    let role = "rec L { item(city: int, sku: int) from C to S; ok() from S to C; continue L; }";
    let own =
        "local protocol { rec L { item(sku: int) to S; address(city: int) to S; continue L; } }
               map item(city = address.city); drop address, ok;";
    let mut session = Session::of(&system(role, own));
    let mut actions = Vec::new();
    for n in 1..=3 {
        actions.push(session.component(&format!(r#"item {{"sku":{n}}}"#)));
        actions.push(session.component(&format!(r#"address {{"city":{n}}}"#)));
    }
    actions.extend([session.network("ok"), session.network("ok")]);
    actions.retain(|it| !it.is_empty());
    assert_eq!(
        actions,
        [1, 2, 3].map(|n| format!(r#"forward item {{"city":{n},"sku":{n}}}"#))
    );
}

#[test]
fn a_value_is_reused_if_it_comes_once_or_the_latest_will_do() {
    let role = "token(t: int) from S to C; rec L { get(t: int) from C to S; continue L; }";
    let own =
        "local protocol { rec L { get() to S; continue L; } } drop token; map get(t = token.t);";
    let mut session = Session::of(&system(role, own));
    session.network(r#"token {"t":5}"#);
    assert_eq!(
        [session.component("get"), session.component("get")],
        [r#"forward get {"t":5}"#; 2]
    );

    let role = "rec L { get(t: int) from C to S; continue L; }";
    let own = "local protocol { set(t: int) to S; rec L { choice at C { get() to S; } or { set(t: int) to S; } continue L; } }
               drop set; map get(t = latest.C.set.t);";
    let mut session = Session::of(&system(role, own));
    session.component(r#"set {"t":1}"#);
    session.component(r#"set {"t":2}"#);
    assert_eq!(
        [session.component("get"), session.component("get")],
        [r#"forward get {"t":2}"#; 2]
    );
}

#[test]
fn a_secret_on_one_side_is_secret_on_the_other() {
    let role = "a(pin: string, secret card: string, name: string) from C to S;";
    let own = "local protocol { a(secret code: string, card: string, name: string) to S; } map a(pin = code);";
    let session = Session::of(&system(role, own));
    for side in Side::BOTH {
        let secrets = session.messages(side)[0]
            .fields
            .iter()
            .map(|field| field.secret);
        assert_eq!(Vec::from_iter(secrets), [true, true, false]);
    }
}
