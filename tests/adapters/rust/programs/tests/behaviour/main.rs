//! Generated crates, used as a program would use them.

mod layer;
mod overlap;
mod travel;
mod values;

type Outcome = Result<(), Box<dyn std::error::Error>>;
