#![no_main]

use sessc_fuzz::{lines, sow};

libfuzzer_sys::fuzz_target!(init: sow("lines", lines::seeds()), |input: &[u8]| {
    lines::check(input);
});
