//! What is proved, refuted or left open about deadlines.

use super::support::{Dice, assert_codes, check, codes_of};

#[test]
fn a_bound_that_no_schedule_meets_is_an_error() {
    for body in [
        "a() from A to B reset t; b() from B to A when t > 5s && t <= 5s;",
        "a() from A to B reset t; b() from B to A when t >= 10s; c() from A to B when t <= 5s;",
        "a() from A to B reset t; b() from B to A within 1s when t > 1s;",
        "a() from A to B; b() from B to A within -1s;",
        "a() from A to B reset t; b() from B to C when t > 9s; c() from C to A; d() from A to B when t < 9s;",
        "go() from A to B; many { a() from A to B reset t; b() from B to A within 1s when t > 2s; }",
        "rec L { a() from A to B when t >= 1s reset t; continue L; }",
    ] {
        assert_codes(body, &["E0605"]);
    }
}

#[test]
fn a_role_that_can_be_left_too_late_draws_a_warning() {
    for body in [
        "a() from A to B reset t; b() from B to A; c() from A to B when t <= 5s;",
        "a() from A to B reset t; b() from B to A within 6s; c() from A to B when t <= 5s;",
        "a() from A to B reset t; rec L { b() from A to B within 1s when t <= 1m; continue L; }",
    ] {
        assert_codes(body, &["W0602"]);
    }
}

#[test]
fn deadlines_that_can_always_be_met_draw_no_remark() {
    for body in [
        "a() from A to B reset t; b() from B to A within 5s; c() from A to B when t <= 5s;",
        "a() from A to B reset t; b() from B to C within 1s; c() from C to B within 1s; d() from B to A when t <= 2s;",
        "a() from A to B reset t; b() from B to A; choice at A { c() from A to B when t <= 5s; } or { d() from A to B when t > 5s; }",
        "a() from A to B reset t; rec L { b() from A to B when t >= 1s && t <= 2s reset t; continue L; }",
        "go() from A to B; many { a() from A to B; b() from B to A within 1s; } c() from A to B within 1h;",
    ] {
        assert_codes(body, &[]);
    }
}

#[test]
fn many_roles_or_many_deadlines_are_no_obstacle() {
    let roles = Vec::from_iter((0..50).map(|n| format!("role R{n}"))).join(", ");
    let ring = String::from_iter(
        (1..50).map(|n| format!("m() from R{n} to R{} within 1s;", (n + 1) % 50)),
    );
    assert_codes(
        &format!("use timing; global protocol P({roles}) {{ m() from R0 to R1; {ring} }}"),
        &[],
    );
    let branch = |n| format!("{{ m{n}() from A to B when t <= {n}s reset t; continue L; }}");
    let branches = Vec::from_iter((1..200).map(branch)).join(" or ");
    assert_codes(
        &format!("a() from A to B reset t; rec L {{ choice at A {branches} }}"),
        &[],
    );
}

#[test]
fn text_order_is_not_time_order() {
    let start = "a() from A to B, C reset t; late() from B to A when t >= 10s;";
    assert_codes(&format!("{start} early() from C to A when t <= 1s;"), &[]);
    let told = "tell() from B to C; early() from C to A when t <= 1s;";
    assert_codes(
        &format!("a() from A to C, B reset t; late() from B to A when t >= 10s; {told}"),
        &["E0605"],
    );
}

#[test]
fn what_zones_cannot_decide_is_said_to_be_left_open() {
    assert_codes(
        "go() from A to B; many { a() from A to B; b() from B to A; } c() from A to B after runs within 5s;",
        &["N0601"],
    );
    assert_codes(
        "a(d: duration) from A to B reset t; b() from B to A within d; c() from A to B when t <= 5s;",
        &["N0601"],
    );
    assert_codes(
        "go() from A to B reset t; par { a() from A to B; } and { b() from B to A; } c() from A to B when t <= 5s;",
        &["N0601"],
    );
}

/// In an exchange between two roles, time order is text order, and whole seconds are enough.
#[test]
fn verdicts_agree_with_trying_every_schedule() {
    let (mut dice, mut seen) = (Dice::new(4), std::collections::BTreeSet::new());
    for _ in 0..200 {
        let mut body = String::from("start() from A to B reset t, u;");
        let mut readings = std::collections::BTreeSet::from([[0, 0]]);
        let mut wanted = Vec::new();
        for step in 0..4 {
            let (waits, hurries, resets) = (dice.below(2), dice.below(2), dice.below(3));
            let (least, most) = (dice.below(3), 1 + dice.below(7));
            let (ends, names) = (dice.pick(&["A to B", "B to A"]), ["t", "u"]);
            let reset = names
                .get(resets)
                .map_or(String::new(), |name| format!("reset {name}"));
            body += &format!(
                "\nm{step}() from {ends} when {} >= {least}s && {} <= {most}s {reset};",
                names[waits], names[hurries]
            );
            let onward = |at: &[usize; 2]| {
                let later = (0..=most).map(|delay| at.map(|reading| reading + delay));
                Vec::from_iter(later.filter(|at| at[waits] >= least && at[hurries] <= most))
            };
            let stuck = readings.iter().filter(|at| onward(at).is_empty()).count();
            let is_contradictory = waits == hurries && least > most;
            wanted.extend(
                (stuck > 0 || is_contradictory).then_some(if stuck == readings.len() {
                    "E0605"
                } else {
                    "W0602"
                }),
            );
            let restart =
                |at: [usize; 2]| [0, 1].map(|clock| if clock == resets { 0 } else { at[clock] });
            readings = readings.iter().flat_map(onward).map(restart).collect();
        }
        assert_eq!(codes_of(&check(&body)), wanted, "{body}");
        seen.insert(wanted.first().copied());
    }
    assert_eq!(seen.len(), 3);
}
