#![allow(clippy::unwrap_used, clippy::panic)]

mod codecs;
mod sessions;
