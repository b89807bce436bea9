//! The session of the latest call with each number, for the lines of a trace that leave it out.

use std::collections::HashMap;
use std::sync::Arc;

use sessc_ir::session::CallId;

/// A call that has ended is remembered for at least this many more.
const RECENT: usize = 1 << 14;

#[derive(Default)]
pub struct CallNames {
    recent: HashMap<CallId, Arc<str>>,
    older: HashMap<CallId, Arc<str>>,
    /// How many the last sweep left.
    survivors: usize,
}

impl CallNames {
    pub fn get(&self, call: CallId) -> Option<Arc<str>> {
        self.recent.get(&call).or(self.older.get(&call)).cloned()
    }

    pub fn insert(&mut self, call: CallId, name: Arc<str>) {
        self.recent.insert(call, name);
    }

    pub fn remove(&mut self, call: CallId) {
        self.recent.remove(&call);
        self.older.remove(&call);
    }

    /// Forgets old calls now and then, so that memory does not follow the trace's length.
    pub fn sweep(&mut self, may_be_open: impl Fn(CallId, &Arc<str>) -> bool) {
        if self.recent.len() >= RECENT.max(self.survivors) {
            self.older.retain(|call, name| may_be_open(*call, name));
            self.survivors = self.older.len();
            self.older.extend(self.recent.drain());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_and_recent_calls_are_remembered() {
        let (mut names, last) = (CallNames::default(), 5 * RECENT as u64);
        for number in 0..=last {
            names.sweep(|call, _| call == CallId(7));
            names.insert(CallId(number), number.to_string().into());
        }
        assert!(names.recent.len() + names.older.len() <= 2 * RECENT + 1);
        for kept in [7, last - RECENT as u64, last] {
            assert_eq!(names.get(CallId(kept)), Some(kept.to_string().into()));
        }
        assert_eq!(names.get(CallId(8)), None);
    }
}
