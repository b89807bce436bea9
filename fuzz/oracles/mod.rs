//! What must hold of each reader that sessc has, whatever bytes it is given.
//!
//! Each module has `seeds`, and a `check` that panics at a fault and says whether the input was
//! good enough to be read.

pub mod documents;
pub mod frames;
pub mod guards;
pub mod ir;
pub mod language;
pub mod lines;
pub mod protobuf;
mod support;
pub mod traces;
pub mod words;

use std::fs;

use fastrand::Rng;

/// Adds a target's seeds to its corpus, before libFuzzer reads that.
pub fn sow(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = support::repository().join("fuzz/corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Replaces the input at the start of `room` by what `mutate` makes of it, and gives its new size.
pub fn apply(
    mutate: fn(&[u8], &mut Rng) -> Option<Vec<u8>>,
    room: &mut [u8],
    size: usize,
    most: usize,
    seed: u32,
) -> Option<usize> {
    let new = mutate(&room[..size], &mut Rng::with_seed(seed.into()))?;
    room[..most].get_mut(..new.len())?.copy_from_slice(&new);
    Some(new.len())
}
