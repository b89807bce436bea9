//! One edit of each kind, and whom it breaks.

use sessc_compiler::diff::Comparison;
use sessc_compiler::source::MemoryLoader;

use super::support::{check, compare, summary};

/// `a(…)>` is from A to B, and `a(…)<` is the other way. What follows a `|` is at the top level.
fn diff(old: &str, new: &str) -> Comparison {
    let [old, new] = [old, new].map(|text| {
        let (body, rest) = text.split_once(" | ").unwrap_or((text, ""));
        let roles = ["A", "B", "C", "D", "E"].into_iter().enumerate();
        let roles = roles.filter(|(index, role)| *index < 2 || body.contains(&format!(" {role}")));
        let roles = Vec::from_iter(roles.map(|(_, role)| format!("role {role}"))).join(", ");
        let text = format!("use concurrency, refinements, timing;\nglobal protocol P({roles}) {{\n{body}\n}}\n{rest}");
        let text = text.replace(")>", ") from A to B").replace(")<", ") from B to A");
        check(&text.replace("; ", ";\n"), MemoryLoader::default())
    });
    compare(&old, &new)
}

/// Each case is a protocol, a part of it, what replaces that part, and whom that breaks.
#[track_caller]
fn edits(cases: &[(&str, &str, &str, &str)]) {
    let wrong = cases
        .iter()
        .filter_map(|(old, part, replacement, expected)| {
            assert!(old.contains(part), "{part}");
            let new = old.replace(part, replacement);
            let found = diff(old, &new);
            (summary(&found) != *expected)
                .then(|| format!("{old}\n{new}\nnot {expected}:\n{found}"))
        });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn other_ways_to_write_the_same_are_no_change() {
    let counter = "var n: int = 0; q(top: int)< reset t; rec X { choice at A { \
        a(x: int)> where n + x <= top set n = n + x when t <= 5s; continue X; } or { b()>; } }";
    for same in [
        counter,
        "var sum: int = 0; q(top: int)< reset clock; rec Again { choice at A { b()>; } or { \
         a(x: int)> when 5s >= clock set sum = x + sum where top >= x + sum; continue Again; } }",
        "var n: int = 0; q(top: int)< reset t; do Q(A, B); | aux global protocol Q(role A, role B) { \
         choice at A { a(x: int)> where n + x <= top set n = n + x when t <= 5s; do Q(A, B); } or { b()>; } }",
    ] {
        assert_eq!(summary(&diff(counter, same)), "", "{same}");
        assert_eq!(summary(&diff(same, counter)), "", "{same}");
    }
    assert_eq!(
        summary(&diff(
            "a()>; b()< within 5s;",
            "a()> reset t; b()< when t <= 5s;"
        )),
        ""
    );
    let unrolled = "a()>; rec X { b()<; a()>; continue X; }";
    assert_eq!(
        summary(&diff("rec X { a()>; b()<; continue X; }", unrolled)),
        ""
    );
}

#[test]
fn order_and_branches() {
    let ask = "ask()>; choice at B { yes()<; } or { no()<; }";
    edits(&[
        (ask, "{ no()<; }", "{ no()<; } or { later()<; }", "A:order"),
        (
            ask,
            "choice at B { yes()<; } or { no()<; }",
            "yes()<;",
            "B:order",
        ),
        (ask, "{ no()<; }", "{ no()<; } or { }", "A:deadlock"),
        (
            "a()>; b()>;",
            "a()>; b()>;",
            "b()>; a()>;",
            "A:order B:order",
        ),
        ("a()>;", ";", "; b()<;", "A:order B:deadlock"),
        ("a()>; b()<;", " b()<;", "", "A:deadlock B:order"),
        ("a()>;", ";", "; c() from B to C;", "B:deadlock C:added"),
        (
            "a()>; c() from B to C;",
            " c() from B to C;",
            "",
            "B:order C:removed",
        ),
        // A's own order is the same, and `y` can now come before it has sent `b`.
        (
            "a() from A to C; b()>; k() from B to C; y() from C to A;",
            " k() from B to C;",
            "",
            "A:order B:order C:deadlock",
        ),
    ]);
}

#[test]
fn payloads() {
    let one = "a(n: int, s: string)>;";
    let items =
        "a(all: list<Item>)>; b(k: int)< where all.exists(it, it.id == k); | type Item { id: int }";
    edits(&[
        (one, "n: int, s: string", "s: string, secret n: int", ""),
        (one, "s: string", "s: string, t: bool", ""),
        (one, "s: string)>", "s: string, t: int)> where t >= 0", ""),
        (
            one,
            "s: string)>",
            "s: string, t: int)> where t > 0",
            "A:guard",
        ),
        (one, ", s: string", "", "B:payload"),
        (one, "s: string", "t: string", "A:payload B:payload"),
        (one, "n: int", "n: string", "A:payload B:payload"),
        (items, "Item", "Thing", ""),
        (items, "{ id: int }", "{ other: int, id: int }", ""),
        (
            items,
            "it.id == k); | type Item { id",
            "it.other == k); | type Item { other: int, id",
            "A:guard B:guard",
        ),
    ]);
}

#[test]
fn guards_and_variables() {
    let positive = "a(x: int)> where x > 0;";
    let named = r#"a(s: string)> where s.matches("^a+$");"#;
    let counted = "var n: int = 0; rec X { choice at A { a()> where n < 3 set n = n + 1; continue X; } or { b()>; } }";
    let later = "a(x: int)> where x > 0; rec X { b(y: int)< where y > x; continue X; }";
    let kept = "var m: map<int, int> = {} limit 9; rec X { a(k: int)> where !(k in m) set m[k] = 1; continue X; }";
    let unseen = "q(r: int)<; c(t: int) from A to C where t == r;";
    edits(&[
        (positive, "x > 0", "1 <= x", ""),
        (positive, "x > 0", "x > 1", "A:guard"),
        (positive, "x > 0", "x >= 0", "B:guard"),
        (named, ");", ") && size(s) < 9;", "A:guard?"),
        (named, "a+", "a*", "A:guard? B:guard?"),
        (counted, "n < 3", "n < 2", "A:guard"),
        (counted, "n < 3", "n < 4", "B:guard"),
        (counted, "n + 1", "n + 2", "A:guard"),
        (later, "y > x", "y > x && y > 1", ""),
        (later, "y > x", "y > x && y > 2", "B:guard"),
        (kept, "limit 9", "limit 8", "A:guard"),
        (unseen, " where t == r", "", "C:guard"),
        (
            "var n: int = 1; a(x: int)> set n = x; b()> where n > 0;",
            "n = x;",
            "n = x * x / x;",
            "A:guard? B:guard?",
        ),
    ]);
}

#[test]
fn operands_may_change_places_where_nothing_can_be_proved() {
    let kept =
        "var m: map<int, int> = {} limit 9; a(k: int)> set m[k] = k; b(v: int)< where m[v] <= v;";
    let lists = "a(s: list<int>)>; b(u: list<int>)< where u == s;";
    let either = r#"a(x: int, s: string)> where x > 0 || s.matches("a");"#;
    edits(&[
        (kept, "m[v] <= v", "v >= m[v]", ""),
        (kept, "m[v] <= v", "v <= m[v]", "A:guard? B:guard?"),
        (lists, "u == s", "s == u", ""),
        (
            either,
            r#"x > 0 || s.matches("a")"#,
            r#"s.matches("a") || 0 < x"#,
            "",
        ),
    ]);
}

#[test]
fn the_limit_on_a_field_that_is_kept() {
    let free = "a(all: list<int>)>; b(k: int)<;";
    let short = "a(all: list<int>)> where size(all) <= 2; b(k: int)< where k in all; | limit 9;";
    edits(&[
        (free, "<;", "< where k in all;", "B:guard"),
        (
            free,
            "<;",
            "< where k in all; | limit 3;",
            "A:guard B:guard",
        ),
        (short, "limit 9", "limit 2", ""),
        (short, "limit 9", "limit 1", "A:guard"),
    ]);
}

#[test]
fn a_break_of_order_hides_no_guard_that_a_receiver_relies_on() {
    let token = "q(r: int)<; c(t: int) from A to C where t == r;";
    let branches = "q(r: int)<; choice at A { x()>; c(t: int) from A to C where t == r; } \
        or { z()>; d() from A to C; }";
    let counted = "var n: int = 0; q(r: int)< set n = r; c(t: int) from A to C where t <= n;";
    let timed = "q()<; c() from A to C within 5s;";
    let sent = "c(t: int) from A to C";
    edits(&[
        (token, "<;", "<; hi()>;", "A:order B:order"),
        (
            token,
            &format!("{sent} where t == r"),
            &format!("hi()>; {sent} where t >= r"),
            "A:order B:order C:guard?",
        ),
        (
            branches,
            "or {",
            &format!("or {{ y()>; {sent} where r == t && t > 0; }} or {{"),
            "B:order",
        ),
        (
            branches,
            "or {",
            &format!("or {{ y()>; {sent}; }} or {{"),
            "B:order C:guard?",
        ),
        (
            counted,
            "n = r;",
            "n = r + 1; hi()>;",
            "A:order B:order C:guard?",
        ),
        (
            timed,
            "c() from A to C within 5s",
            "hi()>; c() from A to C within 4s",
            "A:order B:order",
        ),
    ]);
}

#[test]
fn a_component_is_bound_by_its_roles_clauses() {
    let swapped = "a(n: int)> where n <= 9; b()> within 9s; | component X plays A { \
        local protocol { b() to B; a(n: int) to B; } reorder a, b; }";
    let order = "a(n: int)> where n <= 9; b()> within 9s;";
    let plain = swapped.replace(" within 9s", "");
    edits(&[
        (swapped, "<= 9", "<= 5", "A:guard X:guard"),
        (swapped, "<= 9", "<= 10", "B:guard"),
        (swapped, "9s", "1s", "A:deadline X:deadline"),
        (swapped, "a, b;", "a, b; map a(n = n * 2);", "X:guard?"),
        // Its proxy makes up for the order, and not for a guard.
        (
            &plain,
            &order.replace(" within 9s", ""),
            "b()>; a(n: int)> where n <= 9;",
            "A:order B:order",
        ),
        (
            swapped,
            order,
            "b()>; a(n: int)> where n <= 5;",
            "A:order B:order X:guard?",
        ),
    ]);
}

#[test]
fn a_thrift_field_that_is_required() {
    let version = |fields: &str, arguments: &str| {
        let text = format!(
            r#"global protocol P(role A, role B) {{ put({fields}) from A to B; }} link A, B over W;
            wire W: thrift "s.thrift" {{ session = body.id; put = request S.put; }}"#
        );
        let idl = format!("service S {{ void put(1: string id, {arguments}) }}");
        check(&text, MemoryLoader::default().with("s.thrift", idl))
    };
    let old = version("n: int", "2: i64 n");
    for (fields, arguments, expected) in [
        ("n: int, m: int", "2: i64 n, 3: i64 m", ""),
        ("n: int, m: int", "2: i64 n, 3: required i64 m", "A:wire"),
        ("n: int", "2: required i64 n", "A:wire"),
    ] {
        let found = compare(&old, &version(fields, arguments));
        assert_eq!(summary(&found), expected, "{arguments}");
    }
}

#[test]
fn deadlines() {
    let reply = "a()>; b()< within 5s;";
    let window = "a()> reset t; b()<; c()> when t >= 2s && t <= 9s;";
    let lease = "a()> expires after 9s; b()>;";
    edits(&[
        (reply, "5s", "5000ms", ""),
        (reply, "5s", "4s", "B:deadline"),
        (reply, "5s", "6s", "A:deadline"),
        (reply, " within 5s", "", "A:deadline"),
        (window, "2s", "3s", "A:deadline"),
        (window, "<= 9s", "< 9s", "A:deadline"),
        (
            "a()> reset t; b()<; c()> when t <= 9s;",
            " reset t; b()<",
            "; b()< reset t",
            "B:deadline",
        ),
        (lease, "9s", "8s", "A:deadline? B:deadline?"),
    ]);
}

#[test]
fn blocks() {
    let runs = "var n: int = 0; many { a(x: int)> where n + x < 9 set n = n + x; r()<; } z()>;";
    let both = "o()>; par { a()<; } and { b()<; } z(x: int)> where x > 0;";
    edits(&[
        (runs, "< 9", "< 8", "A:guard"),
        (runs, "z()>", "z()> after runs", "A:order"),
        (
            runs,
            "r()<;",
            "choice at B { r()<; } or { e()<; }",
            "A:order",
        ),
        (
            runs,
            "many",
            "anytime { ping()>; pong()<; } many",
            "B:order",
        ),
        (
            both,
            "{ a()<; } and { b()<; }",
            "{ b()<; } and { a()<; }",
            "",
        ),
        (
            both,
            "{ b()<; }",
            "{ b()<; } and { c()<; }",
            "A:order B:deadlock",
        ),
        (both, "x > 0", "x > 1", "A:guard"),
    ]);
}

#[test]
fn wire_bindings() {
    let api = r#"put(n: int)>; choice at B { ok()<; } or { no()<; } | link A, B over W; wire W: http {
        session = path.id; put = request POST "/o/{id}" idempotent { n = body.count };
        ok = reply put; no = reply put status 404; }"#;
    edits(&[
        (api, "W", "Api", ""),
        (
            api,
            "id;",
            "id; refuse = 400 json { why = violation.message };",
            "",
        ),
        (
            api,
            r#"id; put = request POST "/o/{id}""#,
            r#"key; put = request POST "/o/{key}""#,
            "",
        ),
        (
            &api.replace("(n:", "(nn:").replace("{ n =", "{ nn ="),
            "nn",
            "total",
            "",
        ),
        (api, "/o/", "/p/", "A:wire B:wire"),
        (api, "POST", "PUT", "A:wire B:wire"),
        (api, "body.count", "body.total", "A:wire B:wire"),
        (api, "path.id", r#"header["id"]"#, "A:wire B:wire"),
        (api, " idempotent", "", "A:wire"),
        (api, "404", "404, 410", "A:wire"),
        (api, "ok = reply put", "ok = reply put status 201", "B:wire"),
        (
            api,
            "ok =",
            r#"put = request POST "/p/{id}" { n = body.count }; ok ="#,
            "B:wire",
        ),
        (api, "link A, B over W;", "", "A:wire B:wire"),
    ]);
}

#[test]
fn the_order_of_roll_out() {
    let order = |old: &str, new: &str| {
        diff(old, new)
            .rollout
            .map(|it| format!("{it:?}").replace('"', ""))
    };
    let or_more = |text: &str, label: &str, ends: &str| {
        let sender = &ends[..1];
        text.replace(
            &format!("{label}() from {ends};"),
            &format!(
                "choice at {sender} {{ {label}() from {ends}; }} or {{ more() from {ends}; }}"
            ),
        )
    };
    let call = "a() from A to B; r() from B to A;";
    let request = or_more(call, "a", "A to B");
    assert_eq!(order(call, call).unwrap(), "[[A, B]]");
    assert_eq!(order(call, &request).unwrap(), "[[B], [A]]");
    assert_eq!(order(&request, call).unwrap(), "[[A], [B]]");
    assert_eq!(order(call, &or_more(&request, "r", "B to A")), None);

    // B and C each break both ways, so only verifying the mixes finds this.
    let chain = "a() from A to B; b() from B to C; c() from C to D;";
    let wider = or_more(
        &or_more(&or_more(chain, "a", "A to B"), "b", "B to C"),
        "c",
        "C to D",
    );
    assert_eq!(order(chain, &wider).unwrap(), "[[D], [C], [B], [A]]");
}

#[test]
fn no_stage_of_a_roll_out_sends_a_proxy_what_it_cannot_expect_yet() {
    // Once C no longer waits for `k`, `m` can reach E before E has sent `go`. C and E each break
    // both ways, so the mixes are verified, and over plain queues C could move before E.
    let old = "go() from E to B; k() from B to C; j() from C to A; l() from A to D; \
        m() from D to E; n() from E to A;";
    let new = "go() from E to B; j() from C to A; k() from B to C; l() from A to D; \
        m() from D to E; choice at E { n() from E to A; } or { more() from E to A; }";
    let order = diff(old, new).rollout.unwrap().concat();
    let turn = |role| order.iter().position(|it| it == role);
    assert!(turn("E") < turn("C"), "{order:?}");
}

#[test]
fn the_report_shows_the_shortest_conversation() {
    let old = "var n: int = 0; open(cap: int)> where cap > 1; ok()< within 5s; \
        rec X { choice at A { add()> where n < cap set n = n + 1; continue X; } or { done()>; } }";
    let new = old
        .replace("5s", "3s")
        .replace("n < cap", "n < cap && n < 2");
    insta::assert_snapshot!(diff(old, &new).to_string());
}
