//! The protocols that come with sessc, against themselves and against edits.

use std::fs;
use std::path::{Path, PathBuf};

use sessc_compiler::Checked;
use sessc_compiler::source::MemoryLoader;

use super::support::{check, compare, summary};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../protocols")
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

/// With `part` replaced in the protocol and in the schemas beside it.
fn edited(path: &Path, part: &str, replacement: &str) -> Checked {
    let read = |path: &Path| fs::read_to_string(path).unwrap().replace(part, replacement);
    let beside = files_in(path.parent().unwrap()).filter(|it| it.is_file());
    let others = beside.fold(MemoryLoader::default(), |all, it| {
        all.with(it.file_name().unwrap(), read(&it))
    });
    check(&read(path), others)
}

#[test]
fn each_is_safe_against_itself() {
    let folders = files_in(&root()).filter(|it| it.is_dir());
    let files = folders.flat_map(|it| files_in(&it));
    let all = files.filter(|it| it.extension().is_some_and(|it| it == "scr"));
    let all = Vec::from_iter(
        all.map(|it| edited(&it, "", ""))
            .filter(|it| !it.protocols.is_empty()),
    );
    assert!(all.len() >= 8);
    for checked in all {
        let found = compare(&checked, &checked);
        assert_eq!(summary(&found), "", "{found}");
    }
}

#[test]
fn edits_break_whom_they_should() {
    let mut wrong = String::new();
    for (file, part, replacement, expected) in [
        (
            "travel/travel.scr",
            "t <= 6m",
            "t <= 5m",
            "Customer:deadline",
        ),
        (
            "travel/travel.scr",
            "within 5s",
            "within 9s",
            "Customer:deadline",
        ),
        (
            "travel/travel.scr",
            "number: string, price: int }",
            "price: int, number: string }",
            "",
        ),
        (
            "travel/travel.scr",
            ", price: int }",
            " }",
            "Customer:payload",
        ),
        (
            "travel/travel.scr",
            "string origin = 1",
            "string origin = 9",
            "Customer:wire Agent:wire",
        ),
        ("travel/travel.scr", "payment", "billing", ""),
        (
            "travel/travel.scr",
            "ABORTED",
            "NOT_FOUND",
            "Customer:wire Provider:wire",
        ),
        (
            "travel-mixed/travel-mixed.scr",
            "reserve",
            "hold",
            "Office:wire",
        ),
        (
            "two-buyer/two-buyer.scr",
            "part >= 0",
            "part > 0",
            "Buyer1:guard",
        ),
        (
            "two-buyer/two-buyer.scr",
            "cost == price",
            "cost >= price",
            "Buyer2:guard",
        ),
        ("payments/payments.scr", "refunded", "returned", ""),
        ("payments/payments.scr", "held", "reserved", ""),
        (
            "payments/payments.scr",
            "part <= taken",
            "part < taken",
            "Client:guard",
        ),
        (
            "payments/payments.scr",
            "within 30s",
            "within 20s",
            "Provider:deadline",
        ),
        ("s3/multipart.scr", "etags", "tags", ""),
        (
            "s3/multipart.scr",
            "n <= 10000",
            "n <= 5000",
            "Client:guard",
        ),
        (
            "s3/multipart.scr",
            "amz-sdk-invocation-id",
            "retry",
            "Client:wire Store:wire",
        ),
        ("etcd/lease.scr", "isRevoked", "isGone", ""),
        ("etcd/lease.scr", " where !isRevoked", "", "Etcd:guard?"),
        ("smtp/smtp.scr", "NoRecipient", "Started", ""),
        (
            "smtp/smtp.scr",
            "reset = request \"HELO\";",
            "",
            "Client:wire",
        ),
        ("order/order.scr", "\"/ship\"", "\"/send\"", "Legacy:wire"),
        (
            "order/order.scr",
            "\"/item\"",
            "\"/sku\"",
            "Buyer:wire Seller:wire",
        ),
    ] {
        let path = root().join(file);
        let found = compare(&edited(&path, "", ""), &edited(&path, part, replacement));
        if summary(&found) != expected {
            wrong += &format!("{file}: {part} to {replacement} is not {expected}:\n{found}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
