#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use sessc_fuzz::{apply, ir, sow};

fuzz_target!(init: sow("ir", ir::seeds()), |input: &[u8]| {
    ir::check(input);
});

fuzz_mutator!(|room: &mut [u8], size: usize, most: usize, seed: u32| {
    apply(ir::mutate, room, size, most, seed).unwrap_or_else(|| fuzzer_mutate(room, size, most))
});
