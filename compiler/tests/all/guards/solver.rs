//! The prover's answers on random problems, against trying every value.

use std::io::Write;
use std::process::{Command, Stdio};

use sessc_compiler::solver::{Answer, Problem, Prover, Solver};
use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::support::{Dice, Inputs};

pub struct Z3;

impl Solver for Z3 {
    fn run(&self, script: &str) -> Option<String> {
        let mut z3 = Command::new("z3");
        let mut z3 = z3
            .args(["-in", "-T:5"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        z3.stdin
            .take()
            .unwrap()
            .write_all(script.as_bytes())
            .unwrap();
        String::from_utf8(z3.wait_with_output().unwrap().stdout).ok()
    }
}

fn term(dice: &mut Dice, names: &[&str], is_difference: bool) -> String {
    let (a, b, k) = (dice.pick(names), dice.pick(names), dice.below(7) as i64 - 3);
    match dice.below(if is_difference { 3 } else { 10 }) {
        0 => a.to_string(),
        1 => format!("{a} + {k}"),
        2 => k.to_string(),
        3 => format!("{a} + {b}"),
        4 => format!("{a} * {k}"),
        5 => format!("{a} / 2"),
        6 => format!("{a} % 3"),
        7 => format!("min({a}, {b})"),
        8 => format!("({a} < {k} ? {b} : -{a})"),
        _ => format!("{a} * {b}"),
    }
}

fn condition(dice: &mut Dice, names: &[&str], is_difference: bool, depth: usize) -> String {
    let inner = |dice: &mut Dice| condition(dice, names, is_difference, depth - 1);
    match if depth == 0 { 0 } else { dice.below(6) } {
        0 => {
            let (a, b) = (
                term(dice, names, is_difference),
                term(dice, names, is_difference),
            );
            format!("{a} {} {b}", dice.pick(&["<", "<=", "==", "!=", ">"]))
        }
        1 => format!("!({})", inner(dice)),
        2 => format!("({} || {})", inner(dice), inner(dice)),
        _ => format!("({} && {})", inner(dice), inner(dice)),
    }
}

fn inputs(values: [i64; 3]) -> Inputs {
    let named = ["x", "y", "z"].into_iter().zip(values);
    named.fold(Inputs::default(), |all, (name, value)| {
        all.with(name, Type::Int, Value::Int(value))
    })
}

/// Asks for `x` and `y` that meet one condition, and with which no `z` meets another. Returns how
/// many answers were yes, no and unknown.
fn trial(solver: Option<&dyn Solver>, is_difference: bool, rounds: usize) -> [usize; 3] {
    let (mut dice, mut counts) = (Dice::new(2), [0; 3]);
    for _ in 0..rounds {
        let given = condition(&mut dice, &["x", "y"], is_difference, 2);
        let given = format!("x >= -4 && x <= 4 && y >= -4 && y <= 4 && {given}");
        let sought = format!(
            "z >= -4 && z <= 4 && {}",
            condition(&mut dice, &["x", "y", "z"], is_difference, 2)
        );
        let parse = |text: &str| inputs([0; 3]).check(text, Some(&Type::Bool)).unwrap().expr;
        let (holds, never): (Expr, Expr) = (parse(&given), parse(&sought));
        let fits = |x, y| {
            holds.holds(&inputs([x, y, 0])) == Ok(true)
                && (-4..=4).all(|z| never.holds(&inputs([x, y, z])) != Ok(true))
        };
        let mut problem = Problem::default();
        problem.symbol(&Type::Int);
        problem.symbol(&Type::Int);
        problem.require(holds.clone());
        problem.forbid(vec![Type::Int], |_| never.clone());
        match Prover::new(solver, 100_000, 2).solve(&problem) {
            Answer::Satisfiable(values) => {
                let fit = matches!(values[..], [Value::Int(x), Value::Int(y)] if fits(x, y));
                assert!(fit, "{given}; never {sought}: {values:?}");
                counts[0] += 1;
            }
            Answer::Unsatisfiable => {
                assert!(
                    !(-4..=4).any(|x| (-4..=4).any(|y| fits(x, y))),
                    "{given}; never {sought}"
                );
                counts[1] += 1;
            }
            Answer::Unknown => counts[2] += 1,
        }
    }
    counts
}

#[test]
fn difference_constraints_are_always_decided() {
    let [yes, no, unknown] = trial(None, true, 400);
    assert!(yes > 50 && no > 50 && unknown == 0, "{yes} {no} {unknown}");
}

#[test]
fn other_arithmetic_is_never_answered_wrongly() {
    let [yes, no, unknown] = trial(None, false, 400);
    assert!(yes > 30 && no > 30, "{yes} {no} {unknown}");
}

#[test]
#[ignore = "needs z3"]
fn z3_decides_most_of_the_rest() {
    let ([.., alone], [.., helped]) = (trial(None, false, 150), trial(Some(&Z3), false, 150));
    assert!(helped * 4 < alone, "{helped} of {alone} are still unknown");
}

#[test]
fn a_solver_that_talks_nonsense_decides_nothing() {
    struct Broken(&'static str);
    impl Solver for Broken {
        fn run(&self, _: &str) -> Option<String> {
            Some(self.0.into())
        }
    }
    let mut problem = Problem::default();
    problem.symbol(&Type::Int);
    problem.require(inputs([0; 3]).check("x * x == 49", None).unwrap().expr);
    for output in [
        "",
        "timeout",
        "(error \"unsat\")",
        "sat",
        "sat ((0 0) (v0 seven))",
    ] {
        assert_eq!(
            Prover::new(Some(&Broken(output)), 1000, 2).solve(&problem),
            Answer::Unknown
        );
    }
}
