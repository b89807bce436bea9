use super::support::{global, reported, system};

fn snapshot(code: &str, texts: &[String]) {
    let shown = Vec::from_iter(texts.iter().map(|text| reported(text)));
    assert!(
        shown
            .iter()
            .all(|one| one.starts_with(&format!("error[{code}]"))),
        "{shown:#?}"
    );
    insta::assert_snapshot!(code, shown.join("\n"));
}

const ASKING: &str = "ask(id: int, secret pin: int) from A to B;
  choice at B { tell(n: int) from B to A; } or { fail() from B to C; }";

#[test]
fn names_that_are_not_there() {
    let body = "ask() from A to B; tell() from B to A; log() from B to C;";
    let properties = [
        ": ask ~> tel",
        " at C: ask ~> tell",
        " at Z: ask ~> tell",
        ": ask ~> tell by R",
        ": ask ~> tell; response R in P: ask ~> log",
        ": ask ~> tell; response S in Q: ask ~> log",
    ];
    snapshot("E1301", &properties.map(|property| global(body, property)));
}

#[test]
fn a_field_that_one_response_lacks() {
    snapshot(
        "E0503",
        &[global(ASKING, ": ask ~> fail or tell where n == id")],
    );
}

#[test]
fn no_response() {
    let local = system(
        &[(
            "B",
            "ask(n: int) from A;\n  choice at B { tell() to A where n > 0; } or { log() to C; }",
        )],
        "response R in P at B: ask ~> tell;",
    );
    let misfit = global(
        "ask(id: int) from A to B;\n  tell(n: int) from B to A;",
        ": ask ~> tell where n == id",
    );
    snapshot("E1302", &[global(ASKING, ": ask ~> tell"), misfit, local]);
}

#[test]
fn an_endless_loop() {
    let body = "ask() from A to B;
  rec X { choice at B { wait() from B to A; poll() from A to B; continue X; } or { done() from B to A; } }";
    snapshot("E1303", &[global(body, ": ask ~> done")]);
}

#[test]
fn deadlines_that_no_proxy_can_enforce() {
    let apart = "a() from A to B; b() from B to C; c() from C to D;";
    snapshot(
        "E1304",
        &[
            global(apart, ": a ~> c within 1s"),
            global(ASKING, ": ask ~> tell where n == pin within 1s"),
            global(
                "many { put() from A to B; } end() from A to B;",
                ": put ~> end within 1s",
            ),
            system(
                &[("B", "ask() from A; tell() to A;")],
                "response R in P: ask ~> tell within 1s;",
            ),
        ],
    );
}
