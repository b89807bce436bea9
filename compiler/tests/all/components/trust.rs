//! Guarantees, the report of who checks what, and what a violation does.

use sessc_compiler::diagnostic::{Colour, render};
use sessc_ir::Ir;
use sessc_ir::monitor::OnViolation::{Abort, Drop, Refuse};

use super::support::*;

const TRIP: &str = "use timing, refinements;
global protocol Trip(role C, role A, role P) {
  search(n: int) from C to A where n > 0 reset t;
  offer(ref: int) from A to C where ref >= n when t <= 5s;
  book(token: int) from C to P where token == ref when t <= 60s;
}
";

fn checks(ir: &Ir) -> Vec<&str> {
    let edges = ir.monitor.states.iter().flat_map(|state| &state.edges);
    edges
        .flat_map(|edge| edge.clauses())
        .map(|clause| &*clause.text)
        .collect()
}

#[test]
fn a_guarantee_spares_the_checks_of_what_is_sent_and_no_others() {
    let with = |statements: &str| ir(&format!("{TRIP}component Own plays C {{ {statements} }}"));
    let all = ["n > 0", "t <= 5s", "ref >= n", "t <= 60s", "token == ref"];
    assert_eq!(checks(&with("")), all);
    assert_eq!(
        checks(&with("guarantees timing;")),
        ["n > 0", "t <= 5s", "ref >= n", "token == ref"]
    );
    let trusted = with("guarantees refinements;");
    assert_eq!(checks(&trusted), ["t <= 5s", "ref >= n", "t <= 60s"]);
    assert!(trusted.monitor.slots.iter().all(|slot| slot.name != "ref"));
    assert_eq!(
        checks(&with(
            "guarantees refinements, timing; map book(token = token + 1);"
        )),
        all
    );
}

#[test]
fn a_guarantee_of_order_spares_the_wait_for_runs() {
    let role = "many { a() from C to S; ok() from S to C; } end() from C to S after runs;";
    let waits = |own| {
        let ir = ir(&format!("use concurrency;\n{}", system(role, own)));
        ir.monitor
            .states
            .iter()
            .flat_map(|state| &state.edges)
            .any(|edge| edge.awaits_runs)
    };
    assert_eq!([waits(""), waits("guarantees order;")], [true, false]);
}

#[test]
fn the_report_says_who_checks_each_clause() {
    let checked = check(&format!(
        "{TRIP}component Typed plays C {{ guarantees refinements; }}\ncomponent Api plays P {{ no proxy; }}"
    ));
    assert_eq!(shown(&checked), "");
    let coverage = &checked.coverage()[0];
    let warnings = coverage
        .warnings()
        .map(|it| render(&it, &checked.sources, Colour::Plain));
    insta::assert_snapshot!(
        "W0819",
        format!("{coverage}\n{}", warnings.collect::<String>())
    );
    assert_eq!(check(TRIP).coverage()[0].warnings().count(), 0);
}

#[test]
fn the_narrowest_policy_says_what_a_violation_does() {
    let actions = |policies: &str| {
        let other = "aux global protocol Other(role X, role Y) { x() from X to Y; }";
        let ir = ir(&format!(
            "{TRIP}{other} {policies} component Own plays C {{ map book(token = 1); }}"
        ));
        let [network, own] = [&ir.monitor.messages, &ir.component.unwrap().messages]
            .map(|all| Vec::from_iter(all.iter().map(|message| message.on_violation)));
        assert_eq!(network, own);
        network
    };
    assert_eq!(actions(""), [Refuse; 3]);
    assert_eq!(actions("on violation in Other abort;"), [Refuse; 3]);
    assert_eq!(
        actions("on violation of offer drop; on violation abort;"),
        [Abort, Drop, Abort]
    );
    assert_eq!(
        actions(
            "on violation of book to P refuse; on violation of book, search drop; on violation in Trip abort; on violation drop;"
        ),
        [Drop, Abort, Refuse]
    );
}
