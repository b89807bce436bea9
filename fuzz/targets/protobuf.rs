#![no_main]

use sessc_fuzz::{protobuf, sow};

libfuzzer_sys::fuzz_target!(init: sow("protobuf", protobuf::seeds()), |input: &[u8]| {
    protobuf::check(input);
});
