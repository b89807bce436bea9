//! The two versions that are compared.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Serialize;
use sessc_ir::expr::Expr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Old,
    New,
}

/// One of something for each version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Both<T> {
    pub old: T,
    pub new: T,
}

impl Version {
    pub const BOTH: [Version; 2] = [Version::Old, Version::New];

    pub fn other(self) -> Version {
        match self {
            Version::Old => Version::New,
            Version::New => Version::Old,
        }
    }

    /// An expression of which the solver knows nothing, and that equals none of the other version.
    pub(super) fn unknown(self) -> Expr {
        Expr::Item(u32::MAX - self as u32)
    }
}

impl<T> Both<T> {
    pub fn from_fn(mut make: impl FnMut(Version) -> T) -> Self {
        Both {
            old: make(Version::Old),
            new: make(Version::New),
        }
    }

    /// `own` for `version`, and `other` for the other one.
    pub(super) fn with(version: Version, own: T, other: T) -> Self {
        let (old, new) = match version {
            Version::Old => (own, other),
            Version::New => (other, own),
        };
        Both { old, new }
    }
}

impl<T> Index<Version> for Both<T> {
    type Output = T;

    fn index(&self, version: Version) -> &T {
        match version {
            Version::Old => &self.old,
            Version::New => &self.new,
        }
    }
}

impl<T> IndexMut<Version> for Both<T> {
    fn index_mut(&mut self, version: Version) -> &mut T {
        match version {
            Version::Old => &mut self.old,
            Version::New => &mut self.new,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Version::Old => "OLD",
            Version::New => "NEW",
        })
    }
}
