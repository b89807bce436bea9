//! The ready protocols with properties, each with a twin that is broken.

use sessc_compiler::verify::{Limits, Verdict};

use super::{answer, answers, limits, verify, verify_with};

const ACCOUNT: &str = include_str!("../../../../protocols/account/account.scr");
const BRIDGE: &str = include_str!("../../../../protocols/bridge/bridge.scr");
const TABLE: &str = include_str!("../../../../protocols/philosophers/philosophers.scr");

fn changed(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from}");
    text.replace(from, to)
}

#[test]
fn the_account_is_proved_with_no_search() {
    let (result, _) = verify(ACCOUNT);
    assert_eq!(answer(&result.properties[0]), "by induction");
    assert_eq!(result.properties[0].states, 0);
}

#[test]
fn an_account_that_takes_the_money_after_the_wait_is_overdrawn_by_two_transfers() {
    let late = changed(ACCOUNT, "\n          set balance = balance - amount;", ";");
    let late = changed(
        &late,
        " set balance = balance + amount;\n          failed",
        ";\n          failed",
    );
    let late = changed(
        &late,
        "cleared() from Clearing to Bank;",
        "cleared() from Clearing to Bank set balance = balance - amount;",
    );
    insta::assert_snapshot!("E1201", verify(&late).1);
}

#[test]
fn the_bridge_is_proved_closed_and_its_controller_alone() {
    assert_eq!(verify(BRIDGE).0.verdict, Some(Verdict::Safe));
    assert_eq!(
        answers(BRIDGE),
        [
            "by search",
            "by search",
            "by induction, of Controller alone"
        ]
    );
}

#[test]
fn a_controller_that_does_not_look_lets_two_trains_on() {
    let blind = changed(
        BRIDGE,
        "arrive() from East where !westGreen;",
        "arrive() from East where !eastGreen;",
    );
    assert_eq!(answers(&blind), ["refuted", "by search", "refuted"]);
    let shown = verify(&blind).1;
    assert!(
        shown.contains("West.crossing is true and East.crossing is true"),
        "{shown}"
    );
}

#[test]
fn a_controller_that_trusts_its_trains_is_right_only_among_them() {
    let trusting = changed(
        BRIDGE,
        "leave() from West where eastWaits set westGreen = false;",
        "leave() from West where eastWaits set westGreen = !westGreen;",
    );
    let trusting = changed(
        &trusting,
        "arrive() from East where westGreen set",
        "arrive() from East where westGreen || eastGreen set",
    );
    assert_eq!(answers(&trusting), ["by search", "by search", "refuted"]);
}

#[test]
fn the_philosophers_neither_deadlock_nor_eat_side_by_side() {
    let (result, _) = verify(TABLE);
    assert_eq!(result.verdict, Some(Verdict::Safe));
    assert_eq!(answer(&result.properties[0]), "by search");
}

#[test]
fn philosophers_who_all_start_on_the_left_deadlock() {
    let circle = changed(TABLE, "Philosopher(P2, F3, F2)", "Philosopher(P2, F2, F3)");
    let circle = changed(
        &circle,
        "Philosopher(P4, F1, F4)",
        "Philosopher(P4, F4, F1)",
    );
    let (result, shown) = verify(&circle);
    assert!(shown.starts_with("error[E1002]: deadlock"), "{shown}");
    let granted = result.diagnostics[0]
        .run
        .iter()
        .filter(|step| step.contains("receives `taken`"));
    assert_eq!(granted.count(), 4);
    assert_eq!(answer(&result.properties[0]), "by search");
}

#[test]
fn a_philosopher_who_eats_with_one_fork_meets_a_neighbour() {
    let hasty = changed(
        TABLE,
        "taken() from First;",
        "taken() from First set eating = true;",
    );
    assert_eq!(answers(&hasty), ["refuted"]);
}

#[test]
fn each_reduction_saves_states() {
    let states = |reduce, symmetry| {
        let limits = Limits {
            reduce,
            symmetry,
            ..limits()
        };
        let (result, _) = verify_with(TABLE, limits);
        assert_eq!(answer(&result.properties[0]), "by search");
        result.properties[0].states
    };
    let (both, none) = (states(true, true), states(false, false));
    for one in [states(true, false), states(false, true)] {
        assert!(both < one && one < none, "{both}, {one}, {none}");
    }
}
