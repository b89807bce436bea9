//! Commands and replies, written from payloads.

use sessc_ir::mediator::Response as Answer;
use sessc_ir::wire::{LinePattern, Piece};

use super::{LineCall, LinesCodec, patterns, status, without_ending};
use crate::codecs::grpc::status::UNAVAILABLE;
use crate::codecs::seen::Seen;
use crate::codecs::write::{self, Draft, NOWHERE, Outgoing, Unfit};
use crate::codecs::{Codecs, Side, unmarked};
use crate::sessions::{Failure, Sighting};
use crate::translation::CallError;

const GREETING: &str = "220 ready";
const ACKNOWLEDGEMENT: &str = "250 OK";

impl Codecs {
    pub(in crate::codecs) fn line_request(
        &self,
        draft: Draft,
    ) -> Result<(Outgoing, Option<Sighting>), Unfit> {
        let line = line(&draft)?.ok_or(write::NO_BINDING)?;
        let (call, read) = self
            .lines(NOWHERE)
            .ok_or(write::NO_BINDING)?
            .command(&line, false);
        Ok((Outgoing::Line(call, line), read))
    }

    pub(in crate::codecs) fn line_at(&self, exchange: usize) -> Option<LineCall> {
        Some(LineCall {
            codec: self.lines(NOWHERE)?,
            exchange: Some(exchange),
            session: None,
            switching: None,
        })
    }
}

impl LinesCodec {
    /// What a proxy that translates says first, if the server is to.
    pub fn write_greeting(&self) -> Option<Vec<u8>> {
        let own = self.format.acknowledgement.as_deref();
        // Where replies have numbers, a greeting has its own.
        let own = own.filter(|line| status(line.as_bytes()) == 0);
        self.format.greets.then(|| ended(own.unwrap_or(GREETING)))
    }

    /// A success with no label, or what a component declares in its place.
    pub fn write_answer(&self, answer: Option<&Answer>) -> Vec<u8> {
        let text = |answer: &Answer| answer.text.replace(char::is_control, " ");
        ended(&match answer.map(|answer| (answer.status, text(answer))) {
            Some((Some(status), text)) => format!("{status} {text}"),
            Some((None, text)) => text,
            None => (self
                .format
                .acknowledgement
                .as_deref()
                .unwrap_or(ACKNOWLEDGEMENT))
            .into(),
        })
    }

    /// Any error on `lines` undoes its command, so only the mark can say that this one may not have.
    pub fn write_error(&self, error: &CallError) -> Vec<u8> {
        let seen = Seen {
            violation_message: &error.message,
            violation_kind: "upstream",
            ..Seen::default()
        };
        self.error(&seen, error.http_status() < 500, error.side())
    }

    /// What the last line of a reply that is a `failure` says.
    pub fn read_error(failure: Failure, line: &[u8]) -> CallError {
        let (text, refused) = unmarked(without_ending(line));
        let code = match (status(text), refused) {
            (400..500, None | Some(Side::Request)) => UNAVAILABLE,
            _ => write::plain_code(failure),
        };
        CallError::new(failure, code, text, refused)
    }
}

impl LineCall {
    pub fn write_reply(&self, sighting: &Sighting) -> Result<Vec<u8>, Unfit> {
        self.codec
            .codecs
            .write_reply(self.exchange, sighting, None, |draft| {
                let line = match (line(&draft)?, draft.status) {
                    (Some(line), _) => line,
                    (None, Some(status @ 400..)) => ended(&format!("{status} refused")),
                    (None, Some(status)) => ended(&format!("{status} OK")),
                    (None, None) => self.codec.write_answer(None),
                };
                if !self.codec.ends_reply(&line) {
                    return Err("with these values, the line would not end its reply".into());
                }
                let (read, _) = self.reply(&line);
                Ok((line, read))
            })
    }
}

/// `None` if the binding has no pattern.
fn line(draft: &Draft) -> Result<Option<Vec<u8>>, Unfit> {
    let breaks = |text: &[u8]| String::from_utf8_lossy(text).contains(char::is_control);
    if let Some(whole) = &draft.whole {
        return match breaks(whole.as_bytes()) {
            true => Err("a value does not fit `line`: it has a control character".into()),
            false => Ok(Some(ended(whole))),
        };
    }
    let Some(pattern) = &draft.writing.pattern else {
        return Ok(None);
    };
    let pieces = pattern.0.iter().map(|piece| match piece {
        Piece::Literal(text) => text.as_bytes(),
        Piece::Blank => b" ",
        Piece::Capture(name) => draft.capture(name),
    });
    let line = pieces.collect::<Vec<_>>().concat();
    // Each longer start of the pattern is tried, so that the first value at fault is named.
    for (index, piece) in pattern.0.iter().enumerate() {
        let Piece::Capture(name) = piece else {
            continue;
        };
        let start = LinePattern(pattern.0.iter().take(index + 2).cloned().collect());
        let read = patterns::fit(&start, &line).and_then(|mut captures| captures.pop());
        let cause = match draft.capture(name) {
            meant if breaks(meant) => "it has a control character",
            meant if read.is_none_or(|(_, read)| read != meant) => {
                "the pattern would end it elsewhere"
            }
            _ => continue,
        };
        return Err(format!("a value does not fit `line.{name}`: {cause}"));
    }
    Ok(Some([line.trim_ascii_end(), b"\r\n"].concat()))
}

fn ended(line: &str) -> Vec<u8> {
    format!("{line}\r\n").into_bytes()
}
