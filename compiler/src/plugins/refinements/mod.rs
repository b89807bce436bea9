//! Guards on payloads, and the variables that they can read.

pub mod codes;
pub mod syntax;
mod values;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Clause, Guard, ViolationKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use self::syntax::Where;
pub use self::values::{DEFAULT_LIMIT, Reading, Values};
use crate::diagnostic::{Code, Diagnostic};
use crate::graph::Edge;
use crate::plugin::{Analysis, Lowering, Place, Plugin, Syntax};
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

    fn lower(
        &self,
        protocol: &Analysis<'_>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let (graph, sources) = (protocol.graph, protocol.sources);
        let mut values = Values::new(protocol, lowering, report);
        for edge in values.flow.edges() {
            for (clause, Where(condition)) in conditions(&graph[edge]) {
                for conjunct in condition.conjuncts() {
                    let Some(reading) = values.read(edge, conjunct, &Type::Bool, lowering, report)
                    else {
                        continue;
                    };
                    report.extend(values.explain_race(&reading, edge));
                    let clause = Clause {
                        source: sources.location(clause.span),
                        text: sources.one_line(conjunct.span),
                    };
                    for role in [graph.letter(edge).from, graph.letter(edge).to] {
                        let holds = values.for_role(&reading, edge, role);
                        if let Some(holds) =
                            holds.filter(|holds| *holds != Expr::Const(Value::Bool(true)))
                        {
                            let (kind, clause) = (ViolationKind::Refinement, clause.clone());
                            lowering.at(edge, role).guards.push(Guard {
                                holds,
                                kind,
                                clause,
                            });
                        }
                    }
                }
            }
        }
        values.finish(lowering);
    }
}

/// The refinements of a message's fields, and then its `where` clauses.
fn conditions(edge: &Edge) -> impl Iterator<Item = (&Extension, &Where)> {
    let fields = (edge.syntax.iter()).flat_map(|message| message.signature.fields.iter().flatten());
    let written = fields
        .filter_map(|field| field.refinement.as_ref())
        .chain(edge.clauses());
    written.filter_map(|clause| Some((clause, clause.get()?)))
}
