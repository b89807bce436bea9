//! Random well-typed expressions mean the same here as in the `cel` crate.

use std::collections::HashMap;
use std::sync::Arc;

use sessc_ir::expr::EvalError;
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::support::{Dice, Inputs};

/// For each type, the forms that it can take. A capital in `$I` names the type of a hole, and `@`
/// is the innermost comprehension's new item, an `int`.
fn forms(ty: char) -> (&'static [&'static str], &'static [&'static str]) {
    match ty {
        'B' => (
            &["p", "true", "false"],
            &[
                "!$B",
                "($B && $B)",
                "($B || $B)",
                "($B && $B || $B)",
                "($B ? $B : $B)",
                "($B == $B)",
                "($I < $I)",
                "($I >= $I)",
                "($I == $I)",
                "($U <= $U)",
                "($U != $U)",
                "($D > $D)",
                "($D == $D)",
                "($S < $S)",
                "($S == $S)",
                "($L == $L)",
                "($M == $M)",
                "($T <= $T)",
                "($I < $U)",
                "($I in $L)",
                "($S in $M)",
                "has($M.a)",
                "$S.contains($S)",
                "$S.startsWith($S)",
                "$S.endsWith($S)",
                "$S.matches('^a.*b$')",
                "$S.matches('[0-9]+')",
                "$L.all(@, $B)",
                "$L.exists(@, $B)",
                "$L.exists_one(@, $B)",
                "$M.all(k, size(k) < $I)",
            ],
        ),
        'I' => (
            &["i", "j", "0", "1", "2", "(-3)", "9223372036854775807"],
            &[
                "($I + $I)",
                "($I - $I)",
                "($I * $I)",
                "($I / $I)",
                "($I % $I)",
                "($I + $I * $I - $I)",
                "(-$I)",
                "($B ? $I : $I)",
                "size($S)",
                "size($L)",
                "$M.size()",
                "size(bytes($S))",
                "$L[$I]",
                "$M[$S]",
                "$M.a",
                "int($U)",
                "int($D)",
                "int($S)",
                "$S.indexOf($S)",
                "$S.lastIndexOf($S)",
                // `cel` refuses an offset at the very end of the text, where sessc finds nothing.
                "($S + 'ab').indexOf($S, 1)",
                "($S + 'ab').lastIndexOf($S, 1)",
                "$T.getSeconds()",
                "$T.getMinutes()",
                "size($S.split($S))",
                "timestamp(j % 99999999999).getDayOfYear()",
            ],
        ),
        'U' => (
            &["u", "0u", "2u", "18446744073709551615u"],
            &[
                "($U + $U)",
                "($U - $U)",
                "($U * $U)",
                "($U / $U)",
                "($U % $U)",
                "uint($I)",
                "uint($S)",
            ],
        ),
        'D' => (
            &["d", "0.0", "1.5", "1e300"],
            &[
                "($D + $D)",
                "($D - $D)",
                "($D * $D)",
                "($D / $D)",
                "(-$D)",
                "double($I)",
                "double($U)",
            ],
        ),
        'S' => (
            &["s", "t", "''", "'a'", "'aéb'", "' 12'", "'-7'"],
            &[
                "($S + $S)",
                "($B ? $S : $S)",
                "string($I)",
                "string($U)",
                "string($B)",
                "$S.lowerAscii()",
                "$S.upperAscii()",
                "$S.trim()",
                "$S.replace($S, $S)",
                "$S.replace($S, $S, $I)",
                "$S.charAt($I)",
                "$S.substring($I)",
                "$S.substring($I, $I)",
                "$S.split($S).join('|')",
                "$S.split($S, $I).join('|')",
            ],
        ),
        'T' => (
            &["duration('90s')", "duration('1h2m')", "duration('-1.5s')"],
            &["($T + $T)", "($T - $T)"],
        ),
        'L' => (
            &["l", "[1, 2, 2]"],
            &[
                "[$I]",
                "[$I, $I]",
                "($L + $L)",
                "$L.map(@, $I)",
                "$L.filter(@, $B)",
                "$L.map(@, $B, $I)",
            ],
        ),
        _ => (
            &["m", "{'a': 1}"],
            &["{'a': $I, 'b': $I}", "($B ? $M : $M)"],
        ),
    }
}

fn generate(dice: &mut Dice, ty: char, depth: usize, items: usize) -> String {
    let (leaves, branches) = forms(ty);
    if depth == 0 || dice.below(6) == 0 {
        return match ty == 'I' && items > 0 && dice.below(2) == 0 {
            true => format!("x{}", dice.below(items)),
            false => dice.pick(leaves).to_string(),
        };
    }
    let (mut text, mut items) = (String::new(), items);
    let mut characters = dice.pick(branches).chars();
    while let Some(character) = characters.next() {
        match character {
            '$' if characters.as_str().starts_with(char::is_uppercase) => {
                let inner = generate(dice, characters.next().unwrap(), depth - 1, items);
                text += &format!("({inner})");
            }
            '@' => (text, items) = (format!("{text}x{items}"), items + 1),
            other => text.push(other),
        }
    }
    text
}

fn random_inputs(dice: &mut Dice) -> Inputs {
    let int =
        |dice: &mut Dice| Value::Int(*dice.pick(&[0, 1, -1, 2, 3, 7, i64::MIN, i64::MAX, 1 << 32]));
    let text =
        |dice: &mut Dice| Value::from(*dice.pick(&["", "a", "b", "ab", "aXb", "é", "42", "a,b,"]));
    let list = Vec::from_iter((0..dice.below(4)).map(|_| int(dice)));
    let map = (0..dice.below(3))
        .map(|_| (text(dice).as_key().unwrap(), int(dice)))
        .collect();
    Inputs::default()
        .with("p", Type::Bool, Value::Bool(dice.below(2) == 0))
        .with("i", Type::Int, int(dice))
        .with("j", Type::Int, int(dice))
        .with(
            "u",
            Type::Uint,
            Value::Uint(*dice.pick(&[0, 1, 5, 1 << 63])),
        )
        .with(
            "d",
            Type::Double,
            Value::Double(*dice.pick(&[0.0, -2.5, 3.0, f64::INFINITY])),
        )
        .with("s", Type::String, text(dice))
        .with("t", Type::String, text(dice))
        .with("l", Type::List(Type::Int.into()), list.into())
        .with(
            "m",
            Type::Map(Type::String.into(), Type::Int.into()),
            Value::Map(Arc::new(map)),
        )
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Uint(value) => (*value).into(),
        Value::Double(value) => (*value).into(),
        Value::String(value) => value.to_string().into(),
        Value::List(items) => Vec::from_iter(items.iter().map(to_cel)).into(),
        Value::Map(entries) => {
            let entry = |(key, value): (&_, _)| {
                (
                    Value::from(Clone::clone(key)).to_text().unwrap(),
                    to_cel(value),
                )
            };
            HashMap::<String, _>::from_iter(entries.iter().map(entry)).into()
        }
        other => panic!("{other:?} is not generated"),
    }
}

#[test]
fn guards_agree_with_cel() {
    let mut environment = cel::Env::stdlib();
    cel::extensions::strings(&mut environment).unwrap();
    let environment = Arc::new(environment);
    let (mut dice, mut values, mut failures) = (Dice::new(1), 0, 0);
    let mut differences = Vec::new();
    for _ in 0..1500 {
        let ty = *dice.pick(&['B', 'B', 'B', 'I', 'S', 'L', 'U']);
        let text = generate(&mut dice, ty, 3, 0);
        let ours = match random_inputs(&mut dice).check(&text, None) {
            Err(error) if error.code.id == "E0508" => continue,
            other => {
                other
                    .unwrap_or_else(|error| panic!("{text}: {}", error.message))
                    .expr
            }
        };
        let program = environment.compile(&text).unwrap();
        for _ in 0..4 {
            let inputs = random_inputs(&mut dice);
            let mut context = cel::Context::with_env(environment.clone());
            for (name, _, value) in &inputs.0 {
                context.add_variable_from_value(*name, to_cel(value));
            }
            match (ours.eval(&inputs), program.execute(&context)) {
                (Ok(ours), Ok(theirs)) if to_cel(&ours) == theirs => values += 1,
                (Err(EvalError::Failed(_)), Err(_)) => failures += 1,
                (ours, theirs) => {
                    differences.push(format!(
                        "{text}\n  ours {ours:?}, cel {theirs:?}, on {inputs:?}"
                    ));
                    break;
                }
            }
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(
        values > 3000 && failures > 200,
        "{values} values, {failures} failures"
    );
}
