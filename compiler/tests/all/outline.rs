//! Which edits make a protocol another one, as a broker sees it.

use std::path::Path;

use sessc_compiler::Compiler;
use sessc_compiler::source::MemoryLoader;
use sessc_ir::outline::Outline;

const SHOP: &str = r#"
use refinements, timing, concurrency;
type Item { sku: string, price: int }
global protocol Shop(role C, role S, role Bank) {
  var total: int = 0;
  open(name: string) from C to S where name != "a b" within 5s;
  many { ask() from C to S; tell() from S to C; }
  browse() from C to S;
  rec Loop {
    choice at C {
      add(item: Item) from C to S where item.price > 0 set total = total + item.price;
      continue Loop;
    } or {
      pay(sum: int) from C to S where sum == total;
      charge() from S to Bank;
    }
  }
}"#;

fn outline(source: &str, role: &str) -> Outline {
    let loader = MemoryLoader::default().with("test.scr", source);
    let checked = Compiler::new().check(Path::new("test.scr"), None, &loader);
    let checked = checked.unwrap();
    assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
    let protocol = checked.protocol().unwrap();
    let ir = checked.ir(protocol, protocol.role(role).unwrap());
    ir.unwrap().outline
}

/// How the bank's proxy, compiled after an edit, differs from the client's.
fn difference(old: &str, new: &str) -> Option<String> {
    assert!(SHOP.contains(old), "{old}");
    let edited = outline(&SHOP.replace(old, new), "Bank");
    let difference = edited.difference(&outline(SHOP, "C"));
    difference.map(|it| it.to_string())
}

#[test]
fn spelling_is_no_difference() {
    let add = "add(item: Item) from C to S where item.price > 0 set total = total + item.price;";
    let pay = "pay(sum: int) from C to S where sum == total;\n      charge() from S to Bank;";
    let branches = format!("{add}\n      continue Loop;\n    }} or {{\n      {pay}");
    let swapped = format!("{pay} }} or {{ {add} continue Loop;");
    let unrolled = format!("choice at C {{ {add} continue Loop; }} or {{ {pay} }}");
    for (old, new) in [
        ("Loop", "Again"),
        ("Item", "Article"),
        ("\n", "\r\n// A remark.\r\n"),
        ("item.price > 0", "item . price /* in cents */ >0"),
        ("total: int = 0", "total:int=0"),
        ("role C, role S", "role S, role C"),
        (
            r#"where name != "a b" within 5s"#,
            r#"within 5s where name!="a b""#,
        ),
        (&branches, &swapped),
        ("continue Loop;", &unrolled),
    ] {
        assert_eq!(difference(old, new), None, "{new}");
    }
}

#[test]
fn meaning_is_a_difference() {
    for (old, new, shown) in [
        ("price > 0", "price > 1", "where item.price > 1"),
        ("\"a b\"", "\"a  b\"", "\"a  b\""),
        ("within 5s", "within 6s", "within 6s"),
        ("int = 0", "int = 1", "var total"),
        ("sku: string", "sku: bytes", "{sku: bytes, price: int}"),
        ("tell()", "told()", "after `open, many, ask`"),
        ("role Bank", "role Bank, role Spare", "Spare"),
        (
            "continue Loop;",
            "charge() from S to Bank;",
            "after `open, browse, add`",
        ),
    ] {
        let difference = difference(old, new).unwrap_or_else(|| panic!("{new} is none"));
        assert!(difference.contains(shown), "{difference}");
    }
    assert_eq!(
        difference("charge()", "charge(cents: int)").unwrap(),
        "after `open, browse, pay`, yours has `charge(cents: int) from S to Bank` in place of \
         `charge() from S to Bank`"
    );
}
