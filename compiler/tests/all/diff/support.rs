use std::path::Path;

use sessc_compiler::diff::{Both, Comparison, Verdict};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Checked, Compiler};

pub fn check(text: &str, others: MemoryLoader) -> Checked {
    let files = others.with("test.scr", text);
    (Compiler::new().check(Path::new("test.scr"), None, &files)).unwrap()
}

#[track_caller]
pub fn compare(old: &Checked, new: &Checked) -> Comparison {
    for checked in [old, new] {
        assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
    }
    (Compiler::new().diff(Both { old, new }, None).unwrap()).remove(0)
}

/// Whoever is not safe, as `A:guard`, with the kind of its first break and a `?` if that is in doubt.
pub fn summary(comparison: &Comparison) -> String {
    let all = comparison.roles.iter().chain(&comparison.components);
    let each = all.filter(|it| it.verdict != Verdict::Safe).map(|it| {
        let what = match it.breaks.first() {
            Some(first) => format!("{:?}{}", first.kind, if first.certain { "" } else { "?" }),
            None => format!("{:?}", it.verdict),
        };
        format!("{}:{}", it.name, what.to_lowercase())
    });
    Vec::from_iter(each).join(" ")
}
