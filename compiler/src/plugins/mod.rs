//! The plugins that come with sessc.

use crate::plugin::Plugin;

pub fn stock() -> Vec<Box<dyn Plugin>> {
    vec![]
}
