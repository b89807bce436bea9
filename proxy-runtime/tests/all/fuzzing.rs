//! Runs each of the fuzzer's oracles over its seeds, which also keeps them compiled and linted.

#[path = "../../../fuzz/oracles/mod.rs"]
#[allow(dead_code, reason = "the targets use the rest")]
pub mod oracles;

macro_rules! holds_of_its_seeds {
    ($($target:ident: $least:literal),*) => {$(
        #[test]
        fn $target() {
            let seeds = oracles::$target::seeds();
            let read = seeds.iter().filter(|seed| oracles::$target::check(seed)).count();
            assert!(read >= $least, "only {read} of {} seeds are read", seeds.len());
        }
    )*};
}

holds_of_its_seeds! {
    documents: 4, frames: 6, guards: 50, ir: 30, language: 25, lines: 2, protobuf: 40, traces: 2
}
