//! Files as scribble-java and nuscr take them.

use std::path::Path;

use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Compiler, UsageError};

use super::support::{accepted, body_of, check, check_with, errors, monitor, play};

#[test]
fn scribble_java_declarations_generics_and_odd_labels() {
    let checked = accepted(
        r#"module demo.test;
        data <java> "java.lang.Integer" from "rt.jar" as Int;
        sig <java> "demo.Hello" from "demo/Hello.java" as Hello;
        global protocol P(role A, role B, role C) {
          do Ask<Hello, Int>(A, B);
          do Ask<007(Int), Int>(B, A);
          () from A to B, C;
        }
        aux global protocol Ask<sig M, type T>(role X, role Y) { M from X to Y; 200(T) from Y to X; }"#,
    );
    assert_eq!(
        body_of(&checked, "A"),
        "Hello() to B; 200(Int) from B; 007(Int) from B; 200(Int) to B; () to B; () to C;"
    );
}

#[test]
fn a_recursive_call_may_swap_roles() {
    let checked = accepted("global protocol P(role A, role B) { ball() from A to B; do P(B, A); }");
    assert_eq!(
        body_of(&checked, "A"),
        "rec L1 { ball() to B; ball() from B; continue L1; }"
    );
}

#[test]
fn nuscr_comments_pragmas_annotations_and_bare_labels() {
    let checked = accepted(
        r#"(*# PrintUsage, ShowPragmas: true #*)
        (* outer (* inner *) still outer *) (*### ruled ###*)
        protocol P(role A, role B') @"about P" {
          hello from A to B'; @"first" (*) to the end of the line
          do Rest;
        }
        aux global Rest(role A, role B') { bye(n: int, unit) from B' to A; }"#,
    );
    assert_eq!(
        body_of(&checked, "A"),
        "hello() to B'; bye(n: int, unit) from B';"
    );
}

#[test]
fn nuscr_refinements_and_recursion_variables_are_enforced() {
    let source = "(*# RefinementTypes #*)
        global protocol Count(role A, role B) {
          rec Loop [next<A, B>: int = 0] {
            count(n: int{n = next}) from A to B;
            continue Loop [next + 1];
          }
        }";
    assert_eq!(
        play(&monitor(source, "B"), "count:0 count:1 count:3 count:2"),
        "ok ok refinement ok"
    );
}

#[test]
fn any_word_can_be_a_label_or_a_role() {
    let words = "choice rec continue do or and from to at where within var many par connect disconnect wrap nested role secret";
    for word in words.split(' ') {
        let source = format!(
            "use timing, refinements, concurrency;
             protocol P(role {word}, role B) {{
               choice at {word} {{ {word}({word}: int) from {word} to B; }}
               {word} from B to {word};
             }}"
        );
        assert_eq!(
            body_of(&accepted(&source), "B"),
            format!("{word}({word}: int) from {word}; {word}() to {word};")
        );
    }
}

#[test]
fn explicit_protocols_connect_and_disconnect() {
    let looping = |last| {
        format!(
            "explicit global protocol P(role A, role B) {{ rec X {{ hi() connect A to B; wrap A to B; {last} continue X; }} }}"
        )
    };
    let checked = accepted(&looping("disconnect B and A;"));
    assert_eq!(
        body_of(&checked, "B"),
        "rec L1 { hi() from A; wrap() from A; continue L1; }"
    );
    assert_eq!(errors(&check(&looping(""))), ["E0306"]);
}

#[test]
fn imports_may_be_cyclic_and_aliased() {
    let other = "module lib.Other; import test; type Id { n: int }
        aux global protocol Back(role X, role Y) { back(Id) from Y to X; do test.P(X, Y); }";
    let root = "module test; import lib.Other as O;
        global protocol P(role A, role B) { forth(O.Id) from A to B; do O.Back(A, B); }";
    let checked = check_with(root, MemoryLoader::default().with("lib/Other.scr", other));
    assert_eq!(
        body_of(&checked, "A"),
        "rec L1 { forth(Id) to B; back(Id) from B; continue L1; }"
    );
}

#[test]
fn imports_start_from_the_modules_root_and_then_the_import_paths() {
    let files = MemoryLoader::default()
        .with("src/shop/Main.scr", "module shop.Main; import shop.Near; import far.Far; protocol P(role A, role B) { do Near.N(A, B); do far.Far.F(A, B); }")
        .with("src/shop/Near.scr", "module shop.Near; protocol N(role A, role B) { near() from A to B; }")
        .with("vendor/far/Far.scr", "module far.Far; protocol F(role A, role B) { far() from A to B; }");
    let check = |compiler: Compiler| {
        compiler
            .check(Path::new("src/shop/Main.scr"), None, &files)
            .unwrap()
    };
    assert_eq!(
        body_of(&check(Compiler::new().with_import_path("vendor")), "B"),
        "near() from A; far() from A;"
    );
    assert_eq!(errors(&check(Compiler::new())), ["E0011"]);
}

#[test]
fn an_aux_protocol_is_checked_only_when_it_is_named() {
    let source = "protocol Main(role A, role B) { m() from A to B; }
        aux protocol Part(role A, role B) { choice at A { m() from B to A; } }";
    let files = MemoryLoader::default().with("test.scr", source);
    let check = |name| Compiler::new().check(Path::new("test.scr"), name, &files);
    assert_eq!(check(None).unwrap().protocol().unwrap().name.text, "Main");
    assert_eq!(errors(&check(Some("Part")).unwrap()), ["E0301"]);
    assert!(
        matches!(check(Some("Mian")), Err(error @ UsageError::NoSuchProtocol { .. }) if error.to_string().ends_with("did you mean `Main`?"))
    );
}

#[test]
fn wires_can_stand_in_a_file_of_their_own() {
    let protocol = "module shop; global protocol Shop(role C, role S) { buy() from C to S; }";
    let wires = r#"import shop; wire W: http { session = header["x"]; buy = request POST "/buy"; } link C, S over W;"#;
    let checked = check_with(wires, MemoryLoader::default().with("shop.scr", protocol));
    let shop = checked.protocol().unwrap();
    assert_eq!(
        checked
            .ir(shop, shop.role("C").unwrap())
            .unwrap()
            .wires
            .len(),
        1
    );
}
