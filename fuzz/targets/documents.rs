#![no_main]

use sessc_fuzz::{documents, sow};

libfuzzer_sys::fuzz_target!(init: sow("documents", documents::seeds()), |input: &[u8]| {
    documents::check(input);
});
