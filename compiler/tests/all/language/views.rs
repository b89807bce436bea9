//! Machines written as local protocols.

use super::support::{accepted, body_of, local_of, protocol};

#[test]
fn loops_choices_blocks_and_checks() {
    let checked = accepted(&protocol(
        "anytime { ping() from A to B; }
         rec Round {
           bid(n: int) from A to B where n > 0;
           choice at B { cash() from B to A; } or { card() from B to A; }
           choice at A { more() from A to B; continue Round; } or { deal() from A to B; }
         }
         par { pay() from A to B; } and { sign() from A to B; }
         choice at A { direct() from A to B, C; } or { relay() from A to B; passed() from B to C; }",
    ));
    insta::assert_snapshot!(local_of(&checked, "B") + &local_of(&checked, "C"));
}

#[test]
fn choices_in_a_row_are_written_in_a_row() {
    let choice = "choice at A { a() from A to B; } or { b() from A to B; }";
    let expected = "choice at A { a() from A; } or { b() from A; } ".repeat(100);
    assert_eq!(
        body_of(&accepted(&protocol(&choice.repeat(100))), "B"),
        expected.trim_end()
    );
}

#[test]
fn a_tangled_machine_is_written_with_calls_and_stays_small() {
    let choice = "choice at A { a() from A to B; } or { b() from A to B; } or { again() from A to B; continue X; }";
    let text = local_of(
        &accepted(&protocol(&format!("rec X {{ {} }}", choice.repeat(30)))),
        "B",
    );
    assert_eq!(text.matches("aux local protocol").count(), 30);
    assert_eq!(text.matches("again() from A;").count(), 30);
}
