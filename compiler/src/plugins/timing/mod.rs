//! Clocks and deadlines.

mod bounds;
mod clocks;
pub mod codes;
mod expiry;
pub mod syntax;
mod zones;

use self::codes::TOLERANCE_TWICE;
use self::syntax::Tolerance;
use crate::Protocol;
use crate::diagnostic::{Code, Diagnostic};
use crate::plugin::{Analysis, Lowering, Mention, Place, Plugin, Syntax};
use crate::source::Span;
use crate::syntax::toolkit::{Input, Parsed};
use crate::syntax::tree::{Block, Extension};

pub struct Timing;

impl Plugin for Timing {
    fn name(&self) -> &'static str {
        "timing"
    }

    fn codes(&self) -> Vec<&'static Code> {
        codes::CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        syntax::KEYWORDS
    }

    fn parse<'a>(
        &self,
        _: Place,
        keyword: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        syntax::parse(keyword, input)
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        syntax::mentions(syntax)
    }

    fn lower(
        &self,
        protocol: &Analysis<'_>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        let mut previous: Option<Span> = None;
        for declaration in protocol.declarations {
            let Some(Tolerance(tolerance)) = declaration.get() else {
                continue;
            };
            let span = declaration.span;
            if let Some(first) = previous
                .replace(span)
                .filter(|first| first.file == span.file)
            {
                let error = Diagnostic::new(TOLERANCE_TWICE, span, "`tolerance` is set twice");
                report.push(error.related(first, "first here"));
            }
            lowering.tolerance = Some(*tolerance);
        }
        bounds::lower(protocol, lowering, report);
    }

    fn verify(&self, protocol: &Protocol, report: &mut Vec<Diagnostic>) {
        zones::verify(protocol, report);
    }
}
