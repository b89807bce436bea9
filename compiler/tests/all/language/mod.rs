//! The core language and the `concurrency` plugin.

mod against_explorer;
mod bad_input;
mod concurrency;
mod diagnostics;
mod dialects;
mod docs;
mod explorer;
mod lowering;
mod naive;
mod no_false_alarm;
mod support;
mod views;
