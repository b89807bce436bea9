//! Guards on payloads, and the variables that they can read.

pub mod codes;
mod proofs;
pub mod syntax;
mod values;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Clause, Guard, ViolationKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use self::proofs::Guards;
use self::syntax::Where;
pub use self::values::{DEFAULT_LIMIT, Invariant, Reading, Values};
use crate::diagnostic::{Code, Diagnostic};
use crate::graph::{Edge, EdgeId};
use crate::plugin::{Analysis, Lowering, Mention, Place, Plugin, Syntax};
use crate::syntax::toolkit::{Input, Parsed};
use crate::syntax::tree::{Block, Extension};

pub struct Refinements;

impl Plugin for Refinements {
    fn name(&self) -> &'static str {
        "refinements"
    }

    fn pragmas(&self) -> &'static [&'static str] {
        &["RefinementTypes"]
    }

    fn codes(&self) -> Vec<&'static Code> {
        codes::CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        syntax::KEYWORDS
    }

    fn parse<'a>(
        &self,
        place: Place,
        keyword: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        syntax::parse(place, keyword, input)
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        syntax::mentions(syntax)
    }

    fn lowers_local(&self) -> bool {
        true
    }

    fn lower(
        &self,
        protocol: &Analysis<'_>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let errors = |report: &[Diagnostic]| report.iter().filter(|d| d.is_error()).count();
        let errors_before = errors(report);
        let mut values = Values::new(protocol, lowering, report);
        let mut guards = Guards::new();
        for edge in values.flow.edges() {
            for (clause, Where(condition)) in conditions(&protocol.graph[edge]) {
                for conjunct in condition.conjuncts() {
                    let read = values.read(edge, conjunct, &Type::Bool, lowering, report);
                    let Some(reading) = read else { continue };
                    if protocol.at.is_none() {
                        report.extend(values.explain_race(&reading, edge));
                    }
                    let clause = Clause {
                        source: protocol.sources.location(clause.span),
                        text: protocol.sources.one_line(conjunct.span),
                    };
                    enforce(&values, &reading, edge, &clause, lowering);
                    guards
                        .entry(edge)
                        .or_default()
                        .push((reading, conjunct.span));
                }
            }
        }
        for Invariant { holds, span, .. } in values.invariants() {
            if let Some(edge) = values.flow.edge(holds.point()) {
                enforce(
                    &values,
                    holds,
                    edge,
                    &protocol.sources.clause(*span),
                    lowering,
                );
            }
        }
        let readings = guards.values().flatten().map(|(reading, _)| reading);
        values.protect_secrets(&Vec::from_iter(readings), lowering);
        values.finish(lowering, report);
        lowering.variables.extend(values.variables());
        if errors(report) == errors_before && protocol.at.is_none() {
            proofs::prove(&values, &guards, lowering, protocol.solver, report);
        }
    }
}

/// Has each end of `edge` that can check `condition` do so.
fn enforce(
    values: &Values,
    condition: &Reading,
    edge: EdgeId,
    clause: &Clause,
    lowering: &mut Lowering,
) {
    let letter = values.flow.graph.letter(edge);
    for role in [letter.from, letter.to] {
        let holds = values.for_role(condition, edge, role);
        if let Some(holds) = holds.filter(|holds| *holds != Expr::Const(Value::Bool(true))) {
            let (kind, clause) = (ViolationKind::Refinement, clause.clone());
            lowering.at(edge, role).guards.push(Guard {
                holds,
                kind,
                clause,
            });
        }
    }
}

/// The refinements of a message's fields, and then its `where` clauses.
pub(crate) fn conditions(edge: &Edge) -> impl Iterator<Item = (&Extension, &Where)> {
    let fields = edge.syntax.signature.fields.iter().flatten();
    let written = fields
        .filter_map(|field| field.refinement.as_ref())
        .chain(edge.clauses());
    written.filter_map(|clause| Some((clause, clause.get()?)))
}
