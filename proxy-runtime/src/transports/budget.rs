//! One allowance of memory for all the messages that are being read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Every call may hold this much without asking, so that large messages cannot starve small ones.
const FREE: usize = 16 << 10;

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    slow_after: Duration,
    /// A message has found no room.
    shortage: Notify,
}

/// A part of the budget, given back when dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    size: usize,
    /// When it last began to grow.
    since: Option<Instant>,
}

impl Budget {
    pub fn new(limit: usize, slow_after: Duration) -> Arc<Budget> {
        Arc::new(Budget {
            limit,
            used: AtomicUsize::new(0),
            slow_after,
            shortage: Notify::new(),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share {
            budget: Arc::clone(self),
            size: 0,
            since: None,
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
        let Budget { limit, used, .. } = &*self.budget;
        let changed = used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
            (used - self.size)
                .checked_add(size)
                .filter(|total| total <= limit)
        });
        if changed.is_err() {
            self.budget.shortage.notify_waiters();
            return false;
        }
        if self.size == 0 || size < self.size {
            self.since = (size > 0).then(Instant::now);
        }
        self.size = size;
        true
    }

    /// Waits for more of the message. None if it has been slow, and another needs the room.
    pub async fn unless_crowded_out<T>(&self, more: impl Future<Output = T>) -> Option<T> {
        let Some(since) = self.since else {
            return Some(more.await);
        };
        let crowded_out = async {
            loop {
                self.budget.shortage.notified().await;
                if since.elapsed() >= self.budget.slow_after {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = crowded_out => None,
            more = more => Some(more),
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let _always_fits = self.resize(0);
    }
}
