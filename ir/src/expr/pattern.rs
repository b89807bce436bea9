//! Regular expressions, compiled once: when a protocol is compiled or an IR is loaded.

use std::sync::Arc;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::work::Work;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Arc<Regex>);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub(super) fn matches(&self, text: &str, work: &Work) -> Outcome<bool> {
        // Matching takes time in proportion to the text times the pattern.
        work.spend(text.len().saturating_mul(1 + self.as_str().len() / 16))?;
        Ok(self.0.is_match(text))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Pattern, String> {
        let regex = Regex::new(&source).map_err(|cause| cause.to_string())?;
        Ok(Pattern(Arc::new(regex)))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.as_str().to_owned()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.as_str() == other.as_str()
    }
}
