//! What more than one kind of verdict can assume.

use sessc_ir::expr::{Expr, Function, Relation};

pub const NO_OVERFLOW: &str = "no number overflows";
pub const COLLECTIONS_FIT: &str = "each `set` of a list or a map succeeds";

/// Whether the prover, whose integers have no end, may find a value for this that 64 bits lack.
pub fn may_overflow(expr: &Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |part| {
        found |= match part {
            Expr::Compare(Relation::Less | Relation::Greater, a, b) => {
                let is_field = |it: &Expr| matches!(it, Expr::Input(_));
                let is_constant = |it: &Expr| matches!(it, Expr::Const(_));
                (is_field(a) || is_field(b)) && !is_constant(a) && !is_constant(b)
            }
            Expr::Call(function, _) => matches!(function, Function::Negate | Function::ToInt),
            _ => matches!(part, Expr::Arithmetic(..)),
        }
    });
    found
}
