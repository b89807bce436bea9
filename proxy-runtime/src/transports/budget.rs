//! One allowance of memory for all the messages that are being read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Every call may hold this much without asking, so that large messages cannot starve small ones.
const FREE: usize = 16 << 10;

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// A part of the budget, given back when dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    size: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Budget> {
        Arc::new(Budget {
            limit,
            used: AtomicUsize::new(0),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share {
            budget: Arc::clone(self),
            size: 0,
        }
    }
}

impl Share {
    /// Whether there is room to hold `size` bytes in all. It never waits: readers that each held
    /// half a message would wait for one another.
    #[must_use]
    pub fn resize(&mut self, size: usize) -> bool {
        let size = size.saturating_sub(FREE);
        if size == self.size {
            return true;
        }
        let Budget { limit, used } = &*self.budget;
        let changed = used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
            (used - self.size)
                .checked_add(size)
                .filter(|total| total <= limit)
        });
        if changed.is_ok() {
            self.size = size;
        }
        changed.is_ok()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let _always_fits = self.resize(0);
    }
}
