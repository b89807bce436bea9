#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use sessc_fuzz::{apply, sow, traces, words};

fuzz_target!(init: sow("traces", traces::seeds()), |input: &[u8]| {
    traces::check(input);
});

fuzz_mutator!(|room: &mut [u8], size: usize, most: usize, seed: u32| {
    apply(words::mutate, room, size, most, seed).unwrap_or_else(|| fuzzer_mutate(room, size, most))
});
