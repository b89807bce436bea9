//! The store's time, which every replica goes by instead of its own host's.

use std::time::{Duration, Instant};

use sessc_ir::Time;

#[derive(Clone, Copy)]
pub struct StoreClock {
    anchor: Instant,
    /// The store's time at `anchor`.
    time: Time,
}

impl StoreClock {
    /// The store told `time` at some moment between `asked` and `answered`.
    pub fn read(earlier: Option<Self>, time: Time, asked: Instant, answered: Instant) -> Self {
        let round_trip = answered - asked;
        // Moved no further than the reading demands, so that a slow answer changes nothing.
        let time = earlier.map_or(time.after(round_trip / 2), |clock| {
            clock.at(answered).clamp(time, time.after(round_trip))
        });
        StoreClock {
            anchor: answered,
            time,
        }
    }

    pub fn at(&self, moment: Instant) -> Time {
        let ahead = moment.saturating_duration_since(self.anchor).as_nanos() as i128;
        let behind = self.anchor.saturating_duration_since(moment).as_nanos() as i128;
        self.time.offset(ahead - behind)
    }
}

pub fn before(time: Time, duration: Duration) -> Time {
    time.offset(-(duration.as_nanos() as i128))
}

/// The scripts count milliseconds, since their numbers are doubles.
pub fn to_millis(time: Time) -> String {
    (time.0 / 1_000_000).to_string()
}

pub fn from_millis(text: &str) -> Option<Time> {
    Some(Time(text.parse::<i64>().ok()?.checked_mul(1_000_000)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_leaves_the_clock_alone_and_a_jump_moves_it() {
        let start = Instant::now();
        let after = |millis| start + Duration::from_millis(millis);
        let time = |millis: i64| Time(millis * 1_000_000);
        let first = StoreClock::read(None, time(5001), after(0), after(2));
        assert_eq!(first.at(after(100)), time(5100));
        let slow = StoreClock::read(Some(first), time(5890), after(100), after(900));
        assert_eq!(slow.at(after(50)), time(5050));
        let jumped = StoreClock::read(Some(slow), time(9000), after(1000), after(1002));
        assert_eq!(jumped.at(after(1002)), time(9000));
    }
}
