#![no_main]

use sessc_fuzz::{frames, sow};

libfuzzer_sys::fuzz_target!(init: sow("frames", frames::seeds()), |input: &[u8]| {
    frames::check(input);
});
