//! Each code, with the text that draws it.

use super::plans::http;
use super::support::*;

const AB: &str = "a(n: int) from C to S; b() from C to S;";

/// Each source must give `code` and nothing else.
fn snapshot<const N: usize>(code: &str, sources: [String; N]) {
    let all = sources.map(|source| {
        let checked = check(&source);
        let codes: Vec<&str> = checked.diagnostics.iter().map(|it| it.code.id).collect();
        assert_eq!(codes, [code], "{source}\n{}", shown(&checked));
        shown(&checked)
    });
    insta::assert_snapshot!(code, all.join("\n"));
}

fn local(body: &str) -> String {
    format!("local protocol P at A(role A, role B, role C) {{\n  {body}\n}}")
}

fn over(source: String, calls: &str, replies: &str) -> String {
    source + &http("W", calls, replies) + "link C, S over W;"
}

#[test]
fn the_core_s_errors_reach_local_protocols() {
    snapshot(
        "E0001",
        [
            local("a() from A to B;"),
            local("a();"),
            system(AB, "reoder a, b;"),
        ],
    );
    snapshot(
        "E0101",
        [
            local("a() to D;"),
            local("a() to B;").replace("at A", "at D"),
        ],
    );
    snapshot("E0103", [local("do Q(A, B);"), local("do P(B, A, C);")]);
    snapshot("E0107", [local("a() from A;")]);
}

#[test]
fn a_choice_that_is_not_one_role_s() {
    snapshot(
        "E0801",
        [local("choice at B { a() from B; } or { b() from C; }")],
    );
    snapshot(
        "E0802",
        [local("choice at A, B { a() to B; } or { b() from B; }")],
    );
}

#[test]
fn a_name_that_stands_for_nothing() {
    let twice = system(AB, "") + "global protocol Q(role C, role S) { x() from C to S; }";
    snapshot(
        "E0810",
        [
            system(AB, "").replace("plays C", "plays D"),
            system(AB, "").replace("plays C", "plays C in Q"),
            twice,
            system(AB, "speaks W;"),
            system(AB, "local protocol { a(n: int) to X; }"),
            system(AB, "drop a from S;"),
            system(AB, "insert c();"),
            system(AB, "map a(m = 1);"),
            system(AB, "map a(n = b.n);"),
            system(AB, "local protocol { b() to S; } map a(n = 1);"),
            system(AB, "") + "on violation of c drop;",
        ],
    );
}

#[test]
fn a_contradiction() {
    snapshot(
        "E0811",
        [
            system(AB, "") + "component Old plays S {}",
            over(system(AB, "speaks W; speaks W;"), "a b", ""),
            system(AB, "map a(n = 1); map a(n = 2);"),
            system(AB, "no proxy; map a(n = 1);"),
            system(AB, "") + "on violation of a drop;\non violation of a, b abort;",
        ],
    );
}

#[test]
fn a_field_with_no_source_of_its_type() {
    let own = |fields| format!("local protocol {{ a({fields}) to S; b() to S; }}");
    snapshot(
        "E0812",
        [
            system(AB, &own("")),
            system(AB, "local protocol { b() to S; } insert a();"),
        ],
    );
    let opaque = system("a(n: Blob) from C to S;", "speaks W;") + &http("W", "a", "");
    snapshot("E0813", [system(AB, &own("n: string")), opaque]);
}

#[test]
fn a_component_with_no_mediator() {
    let without = |statement: &str| ORDER.replace(statement, "");
    let choice = "choice at C { fast() from C to S; } or { slow() from C to S; } b() from C to S;";
    let repeat = |body: &str| format!("rec L {{ {body} continue L; }}");
    let many_then_b = "rec L { choice at C { a() to S; continue L; } or { b() to S; } }";
    let b_then_many = "b() from C to S; rec L { choice at C { a() from C to S; continue L; } or { c() from C to S; } }";
    snapshot(
        "E0814",
        [
            without("reorder address, item;"),
            without("insert hello(version = 1);"),
            without("drop ping;"),
            without("answer address, ping with 200 \"{}\";"),
            system(choice, "local protocol { b() to S; } insert slow();"),
            system(
                "a() from C to S; ok() from S to C;",
                "local protocol { ok() from S; a() to S; }",
            ),
            system(
                b_then_many,
                &format!("local protocol {{ {many_then_b} }} reorder a, b; insert c() as default;"),
            ),
            system(
                AB,
                "local protocol { a(n: int) to S; choice at C { b() to S; } or { } } insert b();",
            ),
            // Inserting for ever would starve what is held.
            system(
                &repeat("a() from C to S;"),
                "local protocol { b() to S; } insert a();",
            ),
            system(
                &repeat("a() from C to S;"),
                "local protocol { b() to S; } insert a(); drop b;",
            ),
            system(
                &repeat("a(n: int) from C to S;"),
                &format!(
                    "local protocol {{ {} }} drop b; map a(n = b.n);",
                    repeat("b(n: int) to S; a() to S; a() to S;")
                ),
            ),
        ],
    );
}

#[test]
fn a_mediator_past_a_limit() {
    let role = "many { a() from C to S; } b() from C to S;";
    let own = "local protocol { b() to S; a() to S; } reorder a, b;";
    snapshot(
        "E0815",
        [format!("use concurrency;\n{}", system(role, own))],
    );
}

#[test]
fn a_call_that_cannot_be_answered() {
    let asks = "a() from C to S; ok() from S to C;";
    let either = "a() from C to S; choice at S { no() from S to C; } or { later() from S to C; }";
    snapshot(
        "E0816",
        [
            system(AB, "answer a;"),
            over(system(asks, "answer a;"), "a", "ok = reply a;"),
            over(system(AB, "answer a with 500;"), "a b", ""),
            system(either, "speaks W;") + &http("W", "a later", "no = reply a status 409;"),
        ],
    );
}

#[test]
fn a_part_with_no_effect() {
    let guarded = "local protocol { a(n: int) to S where n > 0; b() to S; }";
    snapshot(
        "W0817",
        [
            system(AB, "drop b;"),
            system(AB, "insert b();"),
            format!("use refinements;\n{}", system(AB, guarded)),
            system(AB, "guarantees timing; map a(n = 1);"),
            "component Old plays C {}".to_owned(),
        ],
    );
    let role = "hi() from C to S; ok() from S to C;";
    snapshot(
        "W0818",
        [system(role, "local protocol { ok() from S; } insert hi();")],
    );
}
