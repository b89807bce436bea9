//! Where a shared store is.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct SharedLocation {
    /// It may hold a password, so it is never shown.
    pub url: String,
    /// The certificates that vouch for the server, instead of the system's roots.
    pub ca: Option<PathBuf>,
    /// The certificate and the key to show to the server.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl SharedLocation {
    pub(crate) const NEEDS_TLS: &str = "--state-ca and --state-cert need a --state of rediss://";
}

impl fmt::Debug for SharedLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedLocation").finish_non_exhaustive()
    }
}
