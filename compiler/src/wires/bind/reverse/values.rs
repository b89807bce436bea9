//! Checks one `PLACE = VALUE` of a `write` clause.

use sessc_ir::expr::Expr;
use sessc_ir::monitor::Message;
use sessc_ir::types::{RecordType, Type};
use sessc_ir::wire::Write;

use crate::diagnostic::Diagnostic;
use crate::expr::{self, Environment, Expression, Resolved, Typed};
use crate::syntax::tree::Name;
use crate::wires::codes::UNWRITABLE;
use crate::wires::mappings::{Site, record_inside};

pub fn check(
    place: &Expression,
    value: &Expression,
    message: &Message,
    site: &Site,
) -> Result<Write, Diagnostic> {
    let no_place = || {
        let error = Diagnostic::new(UNWRITABLE, place.span, "this is no place on the wire");
        error.help("write one such as `body.a.b` or `header[\"name\"]`")
    };
    place.as_path().ok_or_else(no_place)?;
    let (_, own) = site.untyped(place)?;
    let mut names = Payload { message, own: &own };
    let mut write_as = |wanted: Option<&Type>| {
        let typed = expr::check(value, wanted, &mut names)?;
        Ok::<_, Diagnostic>((site.value(place, &typed.ty)?, typed.expr))
    };
    // The place's own type settles what a literal leaves open.
    let (mapping, value) =
        write_as(None).or_else(|first| write_as(Some(&own)).map_err(|_| first))?;
    match (mapping.value, mapping.inputs.into_iter().next()) {
        (Expr::Input(_), Some(place)) => Ok(Write { place, value }),
        _ => Err(no_place()),
    }
}

struct Payload<'a> {
    message: &'a Message,
    /// The type of the place that is written.
    own: &'a Type,
}

impl Environment for Payload<'_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let position = self.names().iter().position(|name| *name == path[0].text);
        Ok(position.map(|index| {
            let field = self.message.fields.get(index);
            let value = Typed {
                expr: Expr::Input(index as u32),
                ty: field.map_or(Type::String, |field| field.ty.clone()),
                secret: false,
            };
            Resolved { steps: 1, value }
        }))
    }

    fn names(&self) -> Vec<String> {
        let fields = self.message.fields.iter().map(|field| field.name.clone());
        fields.chain(["session".into(), "retry".into()]).collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        let fields = self.message.fields.iter().map(|field| &field.ty);
        record_inside(fields.chain([self.own]), name)
    }
}
