//! The IR as a file.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::mediator::Component;
use crate::monitor::Monitor;
use crate::outline::Outline;
use crate::wire::Wire;

pub const FORMAT_VERSION: u32 = 1;

/// Everything that a proxy for one role needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ir {
    /// Always [`FORMAT_VERSION`].
    pub format: u32,
    pub protocol: String,
    pub monitor: Monitor,
    /// What crosses the network.
    pub wires: Vec<Wire>,
    /// Present exactly when the proxy translates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
    /// The whole protocol, for a broker to compare with that of the other roles.
    #[serde(default)]
    pub outline: Outline,
}

#[derive(Debug)]
pub enum LoadError {
    Syntax(serde_json::Error),
    Version(u32),
    Invalid(String),
}

impl Ir {
    /// The same IR always gives the same text.
    pub fn to_json(&self) -> Result<String, serde_json::Error> {
        serde_json::to_string_pretty(self).map(|text| text + "\n")
    }

    pub fn from_json(text: &str) -> Result<Ir, LoadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { format } = serde_json::from_str(text).map_err(LoadError::Syntax)?;
        if format != FORMAT_VERSION {
            return Err(LoadError::Version(format));
        }
        let ir: Ir = serde_json::from_str(text).map_err(LoadError::Syntax)?;
        ir.validate().map_err(LoadError::Invalid)?;
        Ok(ir)
    }

    /// Checks that every reference inside the IR leads somewhere.
    pub fn validate(&self) -> Result<(), String> {
        self.monitor.validate()?;
        (self.wires.iter()).try_for_each(|wire| wire.validate(&self.monitor))?;
        self.component_side().iter().try_for_each(Ir::validate)?;
        (self.component.iter()).try_for_each(|it| it.validate_mediator(&self.monitor))
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LoadError::Syntax(cause) => write!(f, "not a session IR: {cause}"),
            LoadError::Version(found) => write!(
                f,
                "the IR has format {found}, and this sessc reads format {FORMAT_VERSION}"
            ),
            LoadError::Invalid(cause) => write!(f, "the IR is damaged: {cause}"),
        }
    }
}

impl std::error::Error for LoadError {}
