//! The plugins that come with sessc.

pub mod invariants;
pub mod refinements;
pub mod responses;
pub mod timing;

pub mod concurrency;

use crate::plugin::Plugin;

pub fn stock() -> Vec<Box<dyn Plugin>> {
    vec![
        Box::new(concurrency::Concurrency),
        Box::new(refinements::Refinements),
        Box::new(timing::Timing),
        Box::new(responses::Responses),
        Box::new(invariants::Invariants),
    ]
}
