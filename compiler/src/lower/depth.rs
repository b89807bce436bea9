//! Refuses an IR that could be written and never read again.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use sessc_ir::Ir;

use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::syntax::TOO_DEEP;

/// `serde_json` reads no more.
const MAX_LEVELS: usize = 127;

/// Types, expressions and documents have limits of their own, but they also nest in one another.
pub(crate) fn loadable(ir: Ir, protocol: &Protocol) -> Result<Ir, Vec<Diagnostic>> {
    if ir
        .serialize(&mut Serializer::with_formatter(io::sink(), Levels(0)))
        .is_ok()
    {
        return Ok(ir);
    }
    let role = ir.monitor.role_name(ir.monitor.role);
    let message = format!("the IR of `{role}` would nest more than {MAX_LEVELS} deep");
    let error = Diagnostic::new(TOO_DEEP, protocol.name.span, message);
    Err(vec![error.help(
        "flatten its deepest type, expression or `refuse` document",
    )])
}

/// Counts the arrays and objects that are open.
struct Levels(usize);

impl Levels {
    fn open(&mut self) -> io::Result<()> {
        self.0 += 1;
        (self.0 <= MAX_LEVELS)
            .then_some(())
            .ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    fn close(&mut self) -> io::Result<()> {
        self.0 -= 1;
        Ok(())
    }
}

impl Formatter for Levels {
    fn begin_array<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.open()
    }

    fn end_array<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.close()
    }

    fn begin_object<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.open()
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.close()
    }
}
