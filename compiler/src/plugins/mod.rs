//! The plugins that come with sessc.

pub mod refinements;
pub mod timing;

use crate::plugin::Plugin;

pub fn stock() -> Vec<Box<dyn Plugin>> {
    vec![Box::new(refinements::Refinements), Box::new(timing::Timing)]
}
