//! Local protocols, components and their mediators.

mod diagnostics;
mod local;
mod plans;
mod properties;
mod support;
mod trust;
mod values;
