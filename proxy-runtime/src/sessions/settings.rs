//! How an engine treats its sessions.

use std::path::PathBuf;
use std::time::Duration;

use sessc_ir::session::Mode;

use super::SharedLocation;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StateLocation {
    #[default]
    Memory,
    Directory(PathBuf),
    Shared(SharedLocation),
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    /// Labels that have a mode of their own.
    pub label_modes: Vec<(String, Mode)>,
    pub state: StateLocation,
    /// The file with the key that protects secrets, if it is not to be in the store's folder.
    pub key_file: Option<PathBuf>,
    pub idle: Duration,
    pub remember: Duration,
    /// For this long after the start, a key that was not seen before is `unchecked`.
    pub adopt: Duration,
    pub max_sessions: usize,
    /// The trace to append to.
    pub record: Option<PathBuf>,
    /// Violations show the payload, without its secrets.
    pub record_values: bool,
    /// The session wire runs on one of the proxy's faces.
    pub session_wire: bool,
    /// Roles are tied to identities, so each listener lets in those that it had at the start.
    pub ties_roles: bool,
    /// Keep the recent traffic that the admin port shows.
    pub history: bool,
}

/// How long sessions are kept, and how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub idle: Duration,
    pub remember: Duration,
    pub max_sessions: usize,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention {
            idle: Duration::from_secs(24 * 3600),
            remember: Duration::from_secs(3600),
            max_sessions: 1_000_000,
        }
    }
}

impl Default for Settings {
    fn default() -> Settings {
        let retention = Retention::default();
        Settings {
            mode: Mode::default(),
            label_modes: Vec::new(),
            state: StateLocation::default(),
            key_file: None,
            idle: retention.idle,
            remember: retention.remember,
            adopt: Duration::ZERO,
            max_sessions: retention.max_sessions,
            record: None,
            record_values: false,
            session_wire: false,
            ties_roles: false,
            history: false,
        }
    }
}

impl Settings {
    pub(crate) fn retention(&self) -> Retention {
        Retention {
            idle: self.idle,
            remember: self.remember,
            max_sessions: self.max_sessions,
        }
    }

    pub(crate) fn mode_of(&self, label: &str) -> Mode {
        let own = self.label_modes.iter().rfind(|(name, _)| name == label);
        own.map_or(self.mode, |(_, mode)| *mode)
    }
}
