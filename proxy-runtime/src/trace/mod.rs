//! Traces: what a proxy saw, a JSON object a line, and the verdicts that a replay gives them.

mod call_names;
mod line;
mod recorder;
mod replay;
mod summary;

pub(crate) use line::{Line, Start, seconds};
pub(crate) use recorder::Recorder;
pub use replay::{ReplayError, replay};
pub use summary::Summary;
