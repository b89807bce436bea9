//! What sessions decide, with no network and on a clock that the test moves.

mod calls;
mod crowds;
mod early;
mod engine;
mod expiry;
mod model;
mod one_way;
mod play;
mod replay;
mod retries;
mod runs;
mod store;
mod time;
