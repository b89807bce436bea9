//! Names for the parts of the language that a target may lack.

use std::collections::BTreeSet;

use heck::ToLowerCamelCase;
use sessc_ir::Ir;
use sessc_ir::expr::{Expr, Function};
use sessc_ir::monitor::OnViolation;

/// Each is spelt as in a protocol. A function is named as `lowerAscii()`.
pub(super) fn used(ir: &Ir) -> BTreeSet<String> {
    let monitor = &ir.monitor;
    let states = || monitor.states.iter();
    let edges = || states().flat_map(|state| &state.edges);
    let reacts = |way| monitor.messages.iter().any(|it| it.on_violation == way);
    let constructs = [
        ("many", states().any(|state| !state.starts.is_empty())),
        ("par", states().any(|state| !state.forks.is_empty())),
        ("anytime", !monitor.anytime.is_empty()),
        ("after runs", edges().any(|edge| edge.awaits_runs)),
        ("expires after", states().any(|it| it.expiry.is_some())),
        ("drop", reacts(OnViolation::Drop)),
        ("abort", reacts(OnViolation::Abort)),
        ("component", ir.component.is_some()),
    ];
    let present = constructs.into_iter().filter(|(_, is_used)| *is_used);
    let mut used: BTreeSet<String> = present.map(|(name, _)| name.to_owned()).collect();
    for expression in edges().flat_map(|edge| edge.expressions()) {
        expression.walk(&mut |part| {
            used.extend(function(part));
            if matches!(part, Expr::Matches(_, pattern) if is_beyond_re2(pattern.as_str())) {
                used.insert("patterns beyond RE2".to_owned());
            }
        });
    }
    used
}

fn function(expression: &Expr) -> Option<String> {
    let name = match expression {
        Expr::Matches(..) => "matches".to_owned(),
        Expr::Call(Function::Get(part), _) => format!("get{part:?}"),
        Expr::Call(function, _) => {
            let name = format!("{function:?}");
            name.trim_start_matches("To").to_lower_camel_case()
        }
        _ => return None,
    };
    Some(name + "()")
}

/// Whether a pattern has syntax that the proxy knows, and RE2 lacks or reads another way.
fn is_beyond_re2(pattern: &str) -> bool {
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        let is_beyond = match letter {
            '\\' => matches!(letters.next(), Some('u' | 'U' | '<' | '>')) || rest.starts_with("b{"),
            '(' => rest.strip_prefix('?').is_some_and(|group| {
                let mut flags = group.chars().take_while(|flag| "imsUuxR-".contains(*flag));
                flags.any(|flag| "uxR".contains(flag))
            }),
            _ => false,
        };
        if is_beyond {
            return true;
        }
    }
    false
}
