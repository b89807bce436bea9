//! Moments, as the caller's clock tells them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Nanoseconds since the Unix epoch in a proxy, and since the trace's zero in a replay.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Time(pub i64);

impl Time {
    /// This moment moved by `nanos`, stopping at either end of time.
    #[must_use]
    pub fn offset(self, nanos: i128) -> Time {
        let moved = i128::from(self.0).saturating_add(nanos);
        Time(moved.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    #[must_use]
    pub fn after(self, duration: Duration) -> Time {
        self.offset(duration.as_nanos() as i128)
    }
}
