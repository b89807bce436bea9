//! Commands and replies as lines of text, as in SMTP. Replies come in the order of the commands.

mod patterns;
mod write;

use std::sync::Arc;

use sessc_ir::wire::{Endpoint, Format, LinePattern, LinesFormat, Mapping, Next, Reply};

use super::exchange::{self, Bound};
use super::seen::{Captures, Seen};
use super::{Codecs, Origin, Outcome, Side, mark, unmarked};
use crate::sessions::{Failure, Fault, Refusal, Sighting};

/// SMTP allows a reply line 512 bytes in all.
const MAX_REFUSAL: usize = 440;

/// Reads one connection.
#[derive(Clone)]
pub struct LinesCodec {
    codecs: Codecs,
    origin: Origin,
    format: Arc<LinesFormat>,
}

/// Something that the server is due to answer: a command, its body, or a new connection.
pub struct LineCall {
    codec: LinesCodec,
    exchange: Option<usize>,
    /// The session of a greeting, which has no request to take it from.
    session: Option<Arc<str>>,
    /// The command, if a [`Next`] may follow its reply.
    switching: Option<Vec<u8>>,
}

impl Codecs {
    pub fn lines(&self, origin: Origin) -> Option<LinesCodec> {
        let format = self.0.formats.iter().find_map(|format| match format {
            Format::Lines(lines) => Some(Arc::new(lines.clone())),
            _ => None,
        })?;
        let codecs = self.clone();
        Some(LinesCodec {
            codecs,
            origin,
            format,
        })
    }
}

impl LinesCodec {
    /// Present if the server speaks first. Its [`Outcome::Reply`] answers no request.
    pub fn greeting(&self) -> Option<LineCall> {
        let greetings = self.codecs.select(|e| *e == Endpoint::Greeting);
        let exchange = greetings.first().copied();
        let bound = exchange.and_then(|index| self.codecs.bound(index));
        let key = bound.and_then(|bound| bound.exchange.session.as_ref());
        self.format.greets.then(|| LineCall {
            codec: self.clone(),
            exchange,
            session: key.and_then(|key| self.seen(b"", &[]).key(key).ok()?),
            switching: None,
        })
    }

    /// Every line is a call, with a label or not. `cut` says that only its start is here.
    pub fn command(&self, line: &[u8], cut: bool) -> (LineCall, Option<Sighting>) {
        let line = without_ending(line);
        let (call, mut sighting) = self.call(line, line, |endpoint| match endpoint {
            Endpoint::Command(pattern) => Some(pattern),
            _ => None,
        });
        if let Some(sighting) = sighting.as_mut().filter(|_| cut) {
            let limit = line.len();
            let cause = format!("the line is longer than the limit of {limit} bytes");
            sighting.fault = Some(Fault::Unreadable(cause));
        }
        (call, sighting)
    }

    /// Whether what follows this command cannot be read, even before its reply.
    pub fn is_last_readable(&self, command: &[u8]) -> bool {
        let mut patterns = self.format.last_readable.iter();
        patterns.any(|pattern| patterns::fit(pattern, command).is_some())
    }

    /// Whether this line of a reply is its last.
    pub fn ends_reply(&self, line: &[u8]) -> bool {
        let seen = self.seen(without_ending(line), &[]);
        let continues = |more: &Mapping| matches!(seen.all_hold([more]), Ok(true));
        !self.format.continued.as_ref().is_some_and(continues)
    }

    /// The wire's error line, with its ending.
    pub fn refusal(&self, refusal: &Refusal, side: Side) -> Vec<u8> {
        let message = refusal.to_string();
        self.error(
            &Seen::of_refusal(refusal, &message),
            refusal.is_final(),
            side,
        )
    }

    /// `is_final` is false where the client should try again.
    fn error(&self, seen: &Seen, is_final: bool, side: Side) -> Vec<u8> {
        let mapping = if is_final {
            &self.format.refusal
        } else {
            &self.format.busy
        };
        let line = seen.value(mapping).ok().and_then(|line| line.to_text());
        let line = line.unwrap_or_else(|| seen.violation_message.into());
        let printable = |c: char| match c {
            ' '..='~' => c,
            c if c.is_control() => ' ',
            _ => '?',
        };
        let line: String = line.chars().map(printable).take(MAX_REFUSAL).collect();
        format!("{line} {}\r\n", mark(side)).into_bytes()
    }

    fn call(
        &self,
        command: &[u8],
        line: &[u8],
        pattern_of: impl Fn(&Endpoint) -> Option<&LinePattern>,
    ) -> (LineCall, Option<Sighting>) {
        let mut bounds = self.codecs.0.exchanges.iter().enumerate();
        let found = bounds.find_map(|(index, bound)| {
            let captures = patterns::fit(pattern_of(&bound.exchange.endpoint)?, command)?;
            let seen = self.seen(line, &captures);
            Some((
                index,
                self.codecs.try_exchange(index, &seen)?.sighting(&seen),
            ))
        });
        let mut switches = self.format.switches.iter();
        let switches = switches.any(|switch| patterns::fit(&switch.command, command).is_some());
        let call = LineCall {
            codec: self.clone(),
            exchange: found.as_ref().map(|(index, _)| *index),
            session: None,
            switching: switches.then(|| command.to_vec()),
        };
        (call, found.and_then(|(_, sighting)| sighting))
    }

    fn seen<'a>(&self, line: &'a [u8], captures: &'a [(String, Vec<u8>)]) -> Seen<'a> {
        Seen {
            origin: self.origin,
            line,
            captures,
            status: status(line),
            ..Seen::default()
        }
    }
}

impl LineCall {
    /// Whether only the reply can tell how to read what the client sends next.
    pub fn may_switch(&self) -> bool {
        self.switching.is_some()
    }

    pub fn has_labelled_reply(&self) -> bool {
        let mut replies = self.bound().into_iter().flat_map(|it| &it.exchange.replies);
        replies.any(|reply| reply.binding().is_some())
    }

    /// Judges a reply by its last line, and says what comes next if that is no command.
    pub fn reply(&self, line: &[u8]) -> (Outcome, Option<Next>) {
        let line = without_ending(line);
        if let (_, Some(side)) = unmarked(line) {
            return (Outcome::Failed(side.failure()), None);
        }
        let status = status(line);
        let succeeded = !(400..600).contains(&status) && !line.starts_with(b"-");
        let next = self.switching.as_ref().and_then(|command| {
            self.codec.format.switches.iter().find(|switch| {
                exchange::fits_status(&switch.statuses, status, succeeded)
                    && patterns::fit(&switch.command, command).is_some()
            })
        });
        let mut replies = self.bound().into_iter().flat_map(|b| &b.exchange.replies);
        let labelled = replies.find_map(|r| self.try_reply(r, line, succeeded));
        let outcome = labelled.unwrap_or(match succeeded {
            true => Outcome::Acknowledged,
            false => Outcome::Failed(Failure::Definite),
        });
        (outcome, next.map(|switch| switch.next.clone()))
    }

    /// The body that the reply to this call asked for. `line` is empty for one of several lines,
    /// which is judged as it begins and then streamed.
    pub fn body(&self, line: &[u8]) -> (LineCall, Option<Sighting>) {
        let command = self.switching.as_deref().unwrap_or_default();
        (self.codec).call(command, without_ending(line), |endpoint| match endpoint {
            Endpoint::CommandBody(pattern) => Some(pattern),
            _ => None,
        })
    }

    fn try_reply(&self, reply: &Reply, line: &[u8], succeeded: bool) -> Option<Outcome> {
        let captures = match &reply.pattern {
            Some(pattern) => patterns::fit(pattern, line)?,
            None => Captures::new(),
        };
        // A pattern says all that a status would.
        let succeeded = succeeded || reply.pattern.is_some();
        let seen = self.codec.seen(line, &captures);
        let mut outcome = exchange::try_reply(reply, &seen, succeeded, &mut None)?;
        if let Outcome::Reply(sighting) = &mut outcome
            && reply.session.is_none()
        {
            sighting.session.clone_from(&self.session);
        }
        Some(outcome)
    }

    fn bound(&self) -> Option<&Bound> {
        self.codec.codecs.bound(self.exchange?)
    }
}

/// The three digits that a reply starts with, or zero.
fn status(line: &[u8]) -> u16 {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit());
    match digits.clone().count() {
        3 => digits.fold(0, |status, digit| status * 10 + u16::from(digit - b'0')),
        _ => 0,
    }
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
