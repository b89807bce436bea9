//! One line of a trace.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;
use sessc_ir::Time;
use sessc_ir::monitor::Monitor;
use sessc_ir::session::{Arrival, CallId, Ending, Failure, Fault, Verdict};

use crate::sessions::{Abort, Settings};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    pub at: Option<f64>,
    #[serde(
        borrow,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "borrowed"
    )]
    pub from: Option<Cow<'a, str>>,
    #[serde(
        borrow,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "borrowed"
    )]
    pub to: Option<Cow<'a, str>>,
    #[serde(
        borrow,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "borrowed"
    )]
    pub label: Option<Cow<'a, str>>,
    /// `null` is a wrong payload, and differs from none at all.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub payload: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Failure>,
    /// The call succeeded, with a reply that no label names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub acknowledged: bool,
    /// The retry key. A proxy writes its keyed digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Name>,
    /// Stands for the payload when a repeat is compared, since secrets are withheld from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Why the payload had a wrong value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid: Option<String>,
    /// Why the payload could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
    /// The fields that could not be read, which look like withheld ones in the payload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faulty: Vec<String>,
    /// The line of the clause for which the proxy refused the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    /// Why the rest of the session was not followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// A peer aborted the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborted: Option<Abort>,
}

/// Text, which may be written as a number.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Name(pub Arc<str>);

/// A call's number, which may be written as any text.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "`call` must be a whole number or a string")]
pub enum Number {
    Plain(u64),
    Text(String),
}

/// A proxy started here, with these settings. Durations are in seconds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub idle: f64,
    pub remember: f64,
    pub adopt: f64,
    pub max_sessions: usize,
    /// When it had last been up. None if it kept no sessions from then.
    pub down_since: Option<f64>,
    /// The messages that no wire binds came in their senders' order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub session_wire: bool,
}

pub fn seconds(time: Time) -> f64 {
    let whole_micros = time.0 % 1000 == 0 || time.0.unsigned_abs() > 1 << 53;
    match whole_micros {
        true => (time.0 / 1000) as f64 / 1e6,
        false => time.0 as f64 / 1e9,
    }
}

/// To the microsecond for a time of day, whose nanoseconds a double cannot hold.
pub fn time(seconds: f64) -> Option<Time> {
    match seconds.abs() {
        0.0..1e6 => Some(Time((seconds * 1e9).round() as i64)),
        1e6..9e9 => Some(Time((seconds * 1e6).round() as i64 * 1000)),
        _ => None,
    }
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// serde borrows for a `Cow` only where it is a field of its own.
fn borrowed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Cow<'de, str>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
    Ok(Option::<Text>::deserialize(deserializer)?.map(|text| text.0))
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
        match Json::deserialize(deserializer)? {
            Json::String(text) => Ok(Name(text.into())),
            Json::Number(number) => Ok(Name(number.to_string().into())),
            _ => Err(serde::de::Error::custom("expected a string or a number")),
        }
    }
}

impl Start {
    pub fn new(settings: &Settings, down_since: Option<Time>) -> Start {
        Start {
            idle: settings.idle.as_secs_f64(),
            remember: settings.remember.as_secs_f64(),
            adopt: settings.adopt.as_secs_f64(),
            max_sessions: settings.max_sessions,
            down_since: down_since.filter(|time| time.0 >= 0).map(seconds),
            session_wire: settings.session_wire,
        }
    }
}

impl<'a> Line<'a> {
    pub fn time(at: Time) -> Line<'a> {
        Line {
            at: Some(seconds(at)),
            ..Line::default()
        }
    }

    fn of(session: Option<Arc<str>>, at: Time) -> Line<'a> {
        Line {
            session: session.map(Name),
            ..Line::time(at)
        }
    }

    pub fn message(
        monitor: &'a Monitor,
        session: Option<Arc<str>>,
        at: Time,
        arrival: &Arrival,
        fault: Option<Fault>,
    ) -> Line<'a> {
        let mut line = Line::of(session, at);
        line.call = arrival.call.map(|call| Number::Plain(call.0));
        if let Some(message) = monitor.message(arrival.message) {
            line.from = Some(monitor.role_name(message.from).into());
            line.to = Some(monitor.role_name(message.to).into());
            line.label = Some(message.label.as_str().into());
            let withheld = message.fields.iter().any(|field| field.holds_secret());
            let digest = arrival.identity.filter(|_| withheld);
            line.digest = digest.map(|identity| format!("{:016x}", identity.payload));
        }
        let retry_key = arrival.identity.and_then(|identity| identity.retry_key);
        line.retry = retry_key.map(|key| Name(format!("{key:016x}").into()));
        match fault {
            Some(Fault::Invalid(cause)) => line.invalid = Some(cause),
            Some(Fault::Unreadable(cause)) => line.unreadable = Some(cause),
            None => {}
        }
        line
    }

    pub fn with(self, payload: Option<Json>, verdict: &Verdict) -> Line<'a> {
        let refused = match verdict {
            Verdict::Refused(violation) => Some(violation.source.clone()),
            _ => None,
        };
        Line {
            payload,
            refused,
            ..self
        }
    }

    pub fn ended(session: Option<Arc<str>>, at: Time, call: CallId, ending: Ending) -> Line<'a> {
        Line {
            call: Some(Number::Plain(call.0)),
            acknowledged: ending == Ending::Acknowledged,
            failed: match ending {
                Ending::Failed(failure) => Some(failure),
                Ending::Acknowledged => None,
            },
            ..Line::of(session, at)
        }
    }

    pub fn closed(session: Arc<str>, at: Time) -> Line<'a> {
        Line {
            closed: true,
            ..Line::of(Some(session), at)
        }
    }

    pub fn aborted(session: Arc<str>, at: Time, abort: &Abort) -> Line<'a> {
        Line {
            aborted: Some(abort.clone()),
            ..Line::of(Some(session), at)
        }
    }

    pub fn given_up(session: Arc<str>, at: Time, reason: &str) -> Line<'a> {
        Line {
            unchecked: Some(reason.into()),
            ..Line::of(Some(session), at)
        }
    }
}
