//! Any trace is replayed, or has a line that is named. Saving it on Windows changes no record.

use std::sync::LazyLock;

use sessc_ir::Ir;
use sessc_proxy_runtime::trace::{ReplayError, replay};

use super::support::{compile, files, read};

static IRS: LazyLock<[Ir; 2]> = LazyLock::new(|| {
    let [protocol, schema] =
        ["scr", "proto"].map(|it| read(format!("protocols/travel/travel.{it}")));
    let sample = Ir::from_json(&read("tests/formats/samples/1/ir.json")).unwrap();
    [sample, compile(&protocol, &schema).swap_remove(0)]
});

const BY_HAND: &str = r#"{"session":"s","at":0,"call":1,"retry":"k","from":"Customer","to":"Agent","label":"search","payload":{"origin":"A","destination":"B"}}
{"at":1,"call":1,"failed":"indefinite"}
{"session":"s","at":1,"call":"x","from":"Customer","to":"Agent","label":"search","payload":{"origin":"A","destination":"B"}}
{"at":2,"call":"x","from":"Agent","to":"Customer","label":"results","payload":{"flights":[{"number":"X"}]}}
{"session":"s","at":3,"from":"Customer","to":"Agent","label":"select","payload":{"flight":{"withheld":true}}}
{"session":"s","at":60,"closed":true,"unchecked":"a"}
"#;

pub fn seeds() -> Vec<Vec<u8>> {
    let recorded = files("jsonl").into_iter().map(|path| read(path).into());
    recorded.chain([BY_HAND.into()]).collect()
}

pub fn check(trace: &[u8]) -> bool {
    let lines: Vec<_> = trace.split(|byte| *byte == b'\n').collect();
    let on_windows = ["\u{feff}".as_bytes(), &lines.join(&b"\r\n"[..])].concat();
    let understood = IRS.iter().filter(|ir| {
        let (records, bad_line) = play(ir, trace);
        assert!(bad_line.is_none_or(|number| (1..=lines.len() as u64).contains(&number)));
        assert_eq!(play(ir, &on_windows), (records, bad_line));
        bad_line.is_none()
    });
    understood.count() > 0
}

fn play(ir: &Ir, trace: &[u8]) -> (String, Option<u64>) {
    let mut records = Vec::new();
    let bad_line = replay(ir, trace, &mut records)
        .err()
        .map(|error| match error {
            ReplayError::Line(number, _) => number,
            other => panic!("{other}"),
        });
    (String::from_utf8(records).unwrap(), bad_line)
}
