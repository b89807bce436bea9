//! Pictures of a role's machine and of a whole protocol.

mod canvas;
mod layout;
mod machine;
mod sequence;

use std::fmt;

pub use machine::MachineDiagram;
pub use sequence::sequence_svg;
use sessc_templates::RenderError;

#[derive(Debug)]
pub enum DiagramError {
    /// Layout time grows much faster than the machine does, and nobody could read the result.
    TooLarge,
    Template(RenderError),
}

impl From<RenderError> for DiagramError {
    fn from(cause: RenderError) -> Self {
        DiagramError::Template(cause)
    }
}

impl fmt::Display for DiagramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DiagramError::TooLarge => write!(
                f,
                "this machine has over {} arrows, or too many long ones, for sessc to draw: give Graphviz the `dot` format",
                layout::MAX_ARROWS
            ),
            DiagramError::Template(cause) => write!(f, "cannot draw this: {cause}"),
        }
    }
}

impl std::error::Error for DiagramError {}

/// Breaks `text` at blanks into lines that fit `width` characters where they can.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
