//! Asks an outside solver, in SMT-LIB 2.

use std::collections::BTreeSet;

use super::Solver;
use super::formula::{Formula, Linear, Model, Search, Variable};

/// `None` if the solver cannot be run.
pub(super) fn search(formula: &Formula, solver: &dyn Solver) -> Option<Search<Model>> {
    let mut free = BTreeSet::new();
    let assertion = write(formula, &mut free);
    let names: Vec<String> = free.iter().map(|variable| format!("v{variable}")).collect();
    let declarations: String = names
        .iter()
        .map(|name| format!("(declare-const {name} Int)\n"))
        .collect();
    let script = format!(
        "{declarations}(assert {assertion})\n(check-sat)\n(get-value (0 {}))\n",
        names.join(" ")
    );
    let output = solver.run(&script)?;
    let mut words = (output.split(|c: char| c.is_whitespace() || c == '(' || c == ')'))
        .filter(|w| !w.is_empty());
    Some(match words.next() {
        Some("unsat") => Search::Empty,
        Some("sat") => read_model(words.skip(2), &free).map_or(Search::GaveUp, Search::Found),
        _ => Search::GaveUp,
    })
}

/// Reads `v0 7 v1 - 3`, which is what `get-value` prints less its brackets.
fn read_model<'a>(
    mut words: impl Iterator<Item = &'a str>,
    free: &BTreeSet<Variable>,
) -> Option<Model> {
    let entries = free.iter().map(|variable| {
        words
            .next()
            .filter(|name| *name == format!("v{variable}"))?;
        let value = match words.next()? {
            "-" => words.next()?.parse::<i128>().ok()?.checked_neg()?,
            digits => digits.parse().ok()?,
        };
        Some((*variable, value))
    });
    entries.collect()
}

fn write(formula: &Formula, free: &mut BTreeSet<Variable>) -> String {
    let mut each = |parts: &[Formula]| -> String {
        parts
            .iter()
            .map(|part| format!(" {}", write(part, free)))
            .collect()
    };
    match formula {
        Formula::All(parts) => format!("(and true{})", each(parts)),
        Formula::Any(parts) => format!("(or false{})", each(parts)),
        Formula::AtMostZero(linear) => format!("(<= {} 0)", sum(linear, free)),
        Formula::Product(product, a, b) => {
            free.insert(*product);
            format!("(= v{product} (* {} {}))", sum(a, free), sum(b, free))
        }
        Formula::Never(bound, body) => {
            let body = write(body, free);
            free.retain(|variable| !bound.contains(variable));
            let names: String = bound
                .clone()
                .map(|variable| format!("(v{variable} Int)"))
                .collect();
            match bound.is_empty() {
                true => format!("(not {body})"),
                false => format!("(not (exists ({names}) {body}))"),
            }
        }
        Formula::Open => "true".into(),
    }
}

fn sum(linear: &Linear, free: &mut BTreeSet<Variable>) -> String {
    let number = |value: i128| match value {
        0.. => value.to_string(),
        _ => format!("(- {})", value.unsigned_abs()),
    };
    free.extend(linear.factors.keys());
    let terms = linear
        .factors
        .iter()
        .map(|(variable, factor)| format!(" (* {} v{variable})", number(*factor)));
    format!(
        "(+ 0 {}{})",
        number(linear.constant),
        String::from_iter(terms)
    )
}
