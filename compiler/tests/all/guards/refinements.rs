//! Who checks which guard, and with which values.

use sessc_ir::monitor::SlotKind;

use super::support::{Monitors, NONE, assert_codes, check, codes_of};

#[test]
fn travel_is_checked_by_whoever_knows() {
    let source = include_str!("../../../../protocols/travel/travel.scr");
    let checked = check(source.split("wire Rpc").next().unwrap());
    assert_eq!(codes_of(&checked), NONE);
    let travel = Monitors::from(&checked);
    for both in [
        "origin != destination",
        "flights.exists(f, f.number == flight)",
        "within 5s",
        "t <= 6m",
        "t > 6m",
    ] {
        assert_eq!(travel.checkers(both), "Customer Agent", "{both}");
    }
    assert_eq!(travel.checkers("token == ref"), "Customer");
    let slots = Vec::from_iter(travel.0.iter().map(|monitor| monitor.slots.len()));
    assert_eq!(slots, [4, 3, 0]);
}

#[test]
fn a_receiver_checks_the_conjuncts_that_it_can() {
    let monitors = Monitors::of(
        "a(x: int) from A to B; b(y: int) from B to C where y > 0 && (y < x && y != 3);",
    );
    assert_eq!(
        [
            monitors.checkers("y > 0"),
            monitors.checkers("y < x"),
            monitors.checkers("y != 3")
        ],
        ["B C", "B", "B C"]
    );
    assert_eq!(
        monitors.play(&[r#"0 a {"x": 2}"#, r#"0 b {"y": 2}"#, r#"0 b {"y": 0}"#])[0],
        "B:b"
    );
}

#[test]
fn a_value_that_is_sent_again_behind_a_roles_back_is_lost_to_it() {
    let monitors = Monitors::of(
        "a(x: int) from A to B;
         rec L { b(y: int) from A to B where y == x; ask() from B to C; c(x: int) from C to A; continue L; }",
    );
    assert_eq!(monitors.checkers("y == x"), "A");
    assert_eq!(
        monitors.play(&["0 a", "0 b", "0 ask", r#"0 c {"x": 5}"#, r#"0 b {"y": 5}"#]),
        NONE
    );
}

#[test]
fn sets_are_simultaneous_and_follow_the_guard() {
    let monitors = Monitors::of(
        "var p: int = 1; var q: int = 2;
         swap() from A to B set p = q where p == 1 set q = p;
         tell(x: int) from B to A where x == 10 * p + q;",
    );
    assert_eq!(
        monitors.play(&["0 swap", r#"0 tell {"x": 22}"#, r#"0 tell {"x": 21}"#]),
        ["A:tell", "B:tell"]
    );
}

#[test]
fn a_variable_computed_from_what_a_role_never_saw_is_unknown_to_it() {
    let body = "var n: int = 0; a(x: int) from C to A; b() from A to B set n = x;";
    assert_eq!(
        Monitors::of(&format!("{body} c(y: int) from A to B where y == n;")).checkers("y == n"),
        "A"
    );
    assert_codes(
        &format!("{body} c(y: int) from B to A where y == n;"),
        &["E0520"],
    );
    assert_codes(
        &format!("{body} r() from A to B set n = 1; c(y: int) from B to A where y == n;"),
        &[],
    );
}

#[test]
fn a_message_to_several_sets_once_and_informs_them_all() {
    let monitors = Monitors::of(
        "var n: int = 0;
         a(x: int) from A to B, C where n == 0 set n = n + x;
         b(y: int) from B to C where y == n + x;
         c(z: int) from C to A where z == n;",
    );
    assert_eq!(
        [monitors.checkers("y == n + x"), monitors.checkers("z == n")],
        ["B C", "A C"]
    );
    assert_eq!(
        monitors.play(&[r#"0 a {"x": 2}"#, r#"0 b {"y": 4}"#, r#"0 c {"z": 2}"#]),
        NONE
    );
}

#[test]
fn a_called_protocol_does_not_overwrite_its_callers_names() {
    let monitors = Monitors::of(
        "use refinements;
         aux global protocol Ping(role A, role B) {
           var n: int = 0;
           ping(id: int, token: int) from A to B set n = n + 1;
           pong(k: int) from B to A where k == id + n;
         }
         global protocol P(role A, role B) {
           var n: int = 100;
           open(id: int) from A to B;
           rec L { do Ping(A, B); use(k: int) from A to B where k == id + n + token; continue L; }
         }",
    );
    let round = [
        r#"0 ping {"id": 7, "token": 20}"#,
        r#"0 pong {"k": 8}"#,
        r#"0 use {"k": 121}"#,
    ];
    assert_eq!(
        monitors.play(&[&[r#"0 open {"id": 1}"#], &round[..], &round].concat()),
        NONE
    );
}

#[test]
fn merged_receives_pass_what_either_branch_allows() {
    let monitors = Monitors::of(
        "choice at A { l() from A to B; m(x: int) from B to C where x > 0; }
         or { r() from A to B; m(x: int) from B to C where x < 0; }",
    );
    assert_eq!(monitors.play(&["0 l", r#"0 m {"x": 1}"#]), NONE);
    assert_eq!(monitors.play(&["0 r", r#"0 m {"x": -1}"#]), NONE);
    assert_eq!(monitors.play(&["0 r", r#"0 m {"x": 1}"#]), ["B:m"]);
    assert_eq!(monitors.play(&["0 r", "0 m"]), ["B:m", "C:m"]);
}

#[test]
fn a_sender_need_not_know_whether_its_value_will_be_checked() {
    let monitors = Monitors::of(
        "choice at A { l() from A to B; go() from B to C; ask(x: int) from C to B; tell(y: int) from B to C where y == x; }
         or { r() from A to B; go() from B to C; ask(x: int) from C to B; tell(y: int) from B to C; }",
    );
    assert_eq!(
        monitors.play(&["0 r", "0 go", r#"0 ask {"x": 1}"#, "0 tell"]),
        NONE
    );
    assert_eq!(
        monitors.play(&["0 l", "0 go", r#"0 ask {"x": 1}"#, "0 tell"]),
        ["B:tell"]
    );
}

#[test]
fn parallel_blocks_keep_their_own_values_of_one_name() {
    let monitors = Monitors::of(
        "go() from A to B;
         par { a(id: int) from A to B; b(k: int) from B to A where k == id; }
         and { c(id: int) from A to B; d(k: int) from B to A where k == id; }",
    );
    let start = ["0 go", r#"0 a {"id": 1}"#, r#"0 c {"id": 2}"#];
    assert_eq!(
        monitors.play(&[&start[..], &[r#"0 b {"k": 1}"#, r#"0 d {"k": 2}"#]].concat()),
        NONE
    );
    assert_eq!(
        monitors.play(&[&start[..], &[r#"0 b {"k": 2}"#]].concat()),
        ["A:b", "B:b"]
    );
    let after = "go() from A to B; par { a(x: int) from A to B; } and { b(y: int) from B to A; } c(z: int) from A to B where z == x + y;";
    assert_eq!(Monitors::of(after).checkers("z == x + y"), "A B");
    assert_codes(
        &after.replace("y: int", "x: int").replace("+ y", ""),
        &["E0522"],
    );
}

const UPLOAD: &str = r#"use refinements, concurrency;
    type Part { n: int, etag: string }
    global protocol Upload(role A, role B) {
      var etags: map<int, string> = {} limit 2;
      create() from A to B;
      many {
        part(n: int) from A to B set etags[n] = "";
        stored(etag: string) from B to A set etags[n] = etag;
      }
      complete(parts: list<Part>) from A to B
        where size(parts) == size(etags) && parts.all(p, p.etag == etags[p.n]);
    }"#;

#[test]
fn runs_share_variables_and_keep_their_own_fields() {
    let monitors = Monitors::of(UPLOAD);
    let shared = Vec::from_iter(
        monitors.0[0]
            .slots
            .iter()
            .map(|slot| (slot.name.as_str(), slot.shared)),
    );
    assert_eq!(shared, [("etags", true), ("n", false)]);
    let upload = |last: &str| {
        let parts = [
            r#"0 part {"n": 1}"#,
            r#"0 stored {"etag": "a"}"#,
            r#"0 part {"n": 2}"#,
            r#"0 stored {"etag": "b"}"#,
        ];
        monitors.play(&[&["0 create"], &parts[..], &[last]].concat())
    };
    assert_eq!(
        upload(r#"0 complete {"parts": [{"n": 1, "etag": "a"}, {"n": 2, "etag": "b"}]}"#),
        NONE
    );
    assert_eq!(
        upload(r#"0 complete {"parts": [{"n": 1, "etag": "a"}]}"#),
        ["A:complete", "B:complete"]
    );
    assert_eq!(upload(r#"0 part {"n": 3}"#), ["A:limit", "B:limit"]);
}

#[test]
fn a_receiver_does_not_judge_by_a_variable_that_the_sender_may_not_have_seen() {
    let counted = |reply: &str, last: &str| {
        format!(
            "var n: int = 0; var seen: map<int, bool> = {{}} limit 9; go() from A to B;
             many {{ put(k: int) from A to B where n < 9 set n = n + 1 set seen[k] = true; got(x: int) from B to A {reply}; }}
             done() from A to B; total(x: int) from B to A {last};"
        )
    };
    let racy = counted("where x == n", "");
    assert_eq!(Monitors::of(&racy).checkers("x == n"), "B");
    assert!(codes_of(&check(&racy)).contains(&"W0520"));
    for (reply, last, guard) in [
        ("where x <= n", "", "x <= n"),
        ("where x in seen", "", "x in seen"),
        ("", "where x == n", "x == n"),
    ] {
        let monitors = Monitors::of(&counted(reply, last));
        assert_eq!(
            [monitors.checkers(guard), monitors.checkers("n < 9")],
            ["A B", "A B"],
            "{guard}"
        );
    }
}

#[test]
fn writes_that_cross_leave_a_variable_in_dispute_unless_they_commute() {
    let crossed = |a: &str, b: &str| {
        let text = format!(
            "var n: int = 0; var m: int = 0; go() from A to B;
             par {{ a(x: int) from A to B set n = {a}; }} and {{ b(x: int) from B to A set n = {b}; }}
             copy() from A to B set m = n; c(y: int) from A to B where y == m;"
        );
        Monitors::of(&text).checkers("y == m")
    };
    assert_eq!(
        [
            crossed("x", "x"),
            crossed("n + x", "n * 2"),
            crossed("n + x", "n - x")
        ],
        ["A", "A", "A B"]
    );
}

#[test]
fn a_kept_list_has_a_limit() {
    let protocol = "use refinements; global protocol P(role A, role B) { a(l: list<int>) from A to B; b(x: int) from B to A where x in l; }";
    let limit = |text: &str| match &Monitors::of(text).0[0].slots[0].kind {
        SlotKind::Value { limit, .. } => *limit,
        SlotKind::Clock { .. } => None,
    };
    assert_eq!(
        [
            limit(protocol),
            limit(&protocol.replace("refinements;", "refinements; limit 2;"))
        ],
        [Some(100_000), Some(2)]
    );
}

#[test]
fn a_field_that_must_equal_a_secret_is_secret() {
    let monitors = Monitors::of(
        r#"var kept: string = "";
           a(secret pin: string, user: string) from A to B set kept = pin;
           b(again: string, name: string) from B to A where again == kept && name == user;
           c(third: string) from A to B where "x" + again == third;"#,
    );
    let fields = monitors.0[0]
        .messages
        .iter()
        .flat_map(|message| &message.fields);
    assert_eq!(
        Vec::from_iter(fields.filter(|field| field.secret).map(|field| &field.name)),
        ["pin", "again", "third"]
    );
}

const COUNTER: &str = "(*# RefinementTypes #*)
    global protocol Count(role A, role B, role C) {
      start(most: int{most >= 0 && not most > 100}) from A to B;
      rec Loop [n<A, B>: (v: int{v >= 0}) = 0, sum<A, B>: int = most] {
        choice at A {
          more(x: int{x = n && x <> most}) from A to B; ask() from B to C; tell() from C to B;
          continue Loop [n + 1, sum + n];
        } or {
          done(total: int{total = sum}, s: string{len(s) = n}) from A to B; bye() from B to C;
        }
      }
    }";

#[test]
fn nuscr_loop_variables_are_updated_by_every_role_that_can() {
    assert_codes(COUNTER, &[]);
    let monitors = Monitors::of(COUNTER);
    let count = |last: &str| {
        let round = |x| {
            [
                format!(r#"0 more {{"x": {x}}}"#),
                "0 ask".into(),
                "0 tell".into(),
            ]
        };
        let lines = [r#"0 start {"most": 10}"#.into()]
            .into_iter()
            .chain((0..3).flat_map(round));
        monitors.play(&Vec::from_iter(lines.chain([last.into()])))
    };
    assert_eq!(count(r#"0 done {"total": 13, "s": "abc"}"#), NONE);
    assert_eq!(
        count(r#"0 done {"total": 16, "s": "abc"}"#),
        ["A:done", "B:done"]
    );
    assert_eq!(count(r#"0 more {"x": 2}"#), ["A:more", "B:more"]);
}

#[test]
fn nuscr_binds_its_operators_in_its_own_way() {
    let holds = |guard: &str| {
        let text = format!(
            "(*# RefinementTypes #*) global protocol P(role A, role B) {{ a(x: int{{{guard}}}) from A to B; }}"
        );
        Monitors::of(&text).play(&[r#"0 a {"x": 1}"#]).is_empty()
    };
    assert!(!holds("x = 1 || x = 2 && x > 1"));
    assert!(holds("not x = 1 && x = 2"));
    assert!(holds("x - 4 = (-x + 2)"));
}

#[test]
fn a_loop_variable_starts_again_with_its_loop() {
    let monitors = Monitors::of(
        "rec Outer { rec Inner [n<A, B>: int = 0] {
           choice at A { a(x: int{x = n}) from A to B; continue Inner [n + 1]; }
           or { b() from A to B; continue Outer; }
         } }",
    );
    assert_eq!(
        monitors.play(&["0 a", r#"0 a {"x": 1}"#, "0 b", "0 a", "0 a"]),
        ["A:a", "B:a"]
    );
}

#[test]
fn the_start_of_a_variable_crosses_no_message() {
    let text = "use refinements, concurrency;
        global protocol P(role A, role B) {
          var over: bool = false;
          many { put() from A to B where !over; }
          anytime { end() from A to B; ended() from B to A set over = true; }
        }";
    assert_eq!(Monitors::of(text).checkers("!over"), "A B");
}

#[test]
fn loop_variables_that_fold_into_too_much_are_refused() {
    let loops = String::from_iter((0..15).map(|n| format!("rec L{n} [x<A>: int = x + x] {{")));
    let ends = "}".repeat(15);
    let checked = check(&format!(
        "a(x: int) from A to B; {loops} b(y: int) from A to B where y == x; {ends}"
    ));
    assert!(codes_of(&checked).contains(&"E0502"));
}

#[test]
fn blocks_are_parallel_however_deep_they_lie() {
    let inner = "s() from A to B; par { a(x: int) from A to B; } and { b() from A to B; }";
    for (first, second) in [
        (inner, "c(x: int) from A to B;"),
        ("c(x: int) from A to B;", inner),
    ] {
        let last = "d(y: int) from A to B where y == x;";
        assert_codes(
            &format!("go() from A to B; par {{ {first} }} and {{ {second} }} {last}"),
            &["E0522"],
        );
    }
}

#[test]
fn blocks_that_calls_nest_too_deep_are_refused() {
    let level = |n: usize| {
        let blocks = format!(
            "par {{ a{n}() from A to B; do Q{}(A, B); }} and {{ b{n}() from A to B; }}",
            n + 1
        );
        format!("aux global protocol Q{n}(role A, role B) {{ {blocks} }}\n")
    };
    let text = String::from_iter((0..500).map(level))
        + "aux global protocol Q500(role A, role B) { z() from A to B; }
           global protocol P(role A, role B) { s(x: int) from A to B; do Q0(A, B); e() from A to B where x > 0; }";
    assert_codes(&format!("use refinements, concurrency; {text}"), &["E0203"]);
}
