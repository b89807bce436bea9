//! Bounds connections and handshakes. No client is timed out: one that is slow to say anything
//! loses its place only when another needs it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::transports::Probation;

/// How long a newcomer waits for the place of a connection that is being closed for it.
const HANDOVER: Duration = Duration::from_millis(250);

/// A number of places.
pub(crate) struct Room {
    size: u32,
    places: Arc<Semaphore>,
    slow_after: Duration,
    /// Those that may still be on probation, oldest first.
    newcomers: Mutex<VecDeque<(Instant, Weak<Probation>)>>,
}

pub(crate) struct Place {
    pub probation: Arc<Probation>,
    _permit: OwnedSemaphorePermit,
}

impl Room {
    pub fn new(size: u32, slow_after: Duration) -> Room {
        Room {
            size,
            places: Arc::new(Semaphore::new(size as usize)),
            slow_after,
            newcomers: Mutex::default(),
        }
    }

    /// None if the room is full, and nobody in it is slow.
    pub async fn enter(&self) -> Option<Place> {
        let permit = match self.places.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                self.slowest()?.evict();
                let freed = self.places.clone().acquire_owned();
                tokio::time::timeout(HANDOVER, freed).await.ok()?.ok()?
            }
        };
        let probation = Arc::<Probation>::default();
        let mut newcomers = (self.newcomers.lock()).unwrap_or_else(PoisonError::into_inner);
        if newcomers.len() > 2 * self.occupied() {
            newcomers.retain(|(_, it)| it.upgrade().is_some_and(|it| !it.is_over()));
        }
        newcomers.push_back((Instant::now(), Arc::downgrade(&probation)));
        Some(Place {
            probation,
            _permit: permit,
        })
    }

    pub fn occupied(&self) -> usize {
        self.size as usize - self.places.available_permits()
    }

    pub async fn emptied(&self) {
        let _ = self.places.acquire_many(self.size).await;
    }

    fn slowest(&self) -> Option<Arc<Probation>> {
        let mut newcomers = (self.newcomers.lock()).unwrap_or_else(PoisonError::into_inner);
        loop {
            let (_, oldest) =
                newcomers.pop_front_if(|(since, _)| since.elapsed() >= self.slow_after)?;
            if let Some(slow) = oldest.upgrade().filter(|it| !it.is_over()) {
                return Some(slow);
            }
        }
    }
}
