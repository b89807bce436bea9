//! The time of day at the start, and a steady count from there.

use std::time::{Instant, SystemTime};

use sessc_ir::Time;

pub struct Clock {
    started: Instant,
    offset: Time,
}

impl Clock {
    pub fn new() -> Clock {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Clock {
            started: Instant::now(),
            offset: Time(0).after(since_epoch),
        }
    }

    /// In whole microseconds, which a trace's seconds can hold exactly.
    pub fn now(&self) -> Time {
        let Time(nanos) = self.offset.after(self.started.elapsed());
        Time(nanos - nanos % 1000)
    }

    /// Keeps stored sessions from going back in time when the system's clock has.
    pub fn skip_to(&mut self, earliest: Time) {
        let behind = i128::from(earliest.0) - i128::from(self.now().0);
        self.offset = self.offset.offset(behind.max(0));
    }
}
