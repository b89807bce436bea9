//! What only the admin port asks of the engine.

use super::Engine;
use crate::sessions::history::History;

impl Engine {
    /// None unless the settings ask for a history. No message is judged while `read` runs.
    pub(crate) fn history<T>(&self, read: impl FnOnce(&History) -> T) -> Option<T> {
        self.0.lock().history.as_ref().map(read)
    }
}
