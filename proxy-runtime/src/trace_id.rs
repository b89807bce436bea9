//! The id that ties a record to a distributed trace, as W3C Trace Context defines it.

use std::fmt;

use http::{HeaderMap, HeaderName};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceId([u8; 16]);

impl TraceId {
    /// None unless there is exactly one `traceparent`, and a tracer would accept it.
    pub fn of(headers: &HeaderMap) -> Option<TraceId> {
        let mut values = headers.get_all(&TRACEPARENT).iter();
        let value = values.next().filter(|_| values.next().is_none())?;
        let mut parts = value.as_bytes().trim_ascii().split(|byte| *byte == b'-');
        let mut next = |digits| hex(parts.next().filter(|part| part.len() == digits)?);
        let (version, trace, parent, _flags) = (next(2)?, next(32)?, next(16)?, next(2)?);
        // Later versions may add parts.
        let is_whole = version != 0 || parts.next().is_none();
        (is_whole && version != 0xff && trace != 0 && parent != 0)
            .then(|| TraceId(trace.to_be_bytes()))
    }
}

fn hex(digits: &[u8]) -> Option<u128> {
    digits.iter().try_fold(0, |number, digit| {
        let value = match digit {
            b'0'..=b'9' => digit - b'0',
            b'a'..=b'f' => digit - b'a' + 10,
            _ => return None,
        };
        Some(number << 4 | u128::from(value))
    })
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Serialize for TraceId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TraceId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TraceId, D::Error> {
        let number = hex(String::deserialize(deserializer)?.as_bytes());
        let number = number.ok_or_else(|| de::Error::custom("a trace id is not hexadecimal"))?;
        Ok(TraceId(number.to_be_bytes()))
    }
}
