use sessc_compiler::editor::Kind;

use super::*;

fn offered(project: &Project, wanted: impl Fn(Kind) -> bool) -> String {
    let found = project.ask(|editor, path, offset| editor.completions(path, offset));
    let items = found
        .unwrap()
        .items
        .into_iter()
        .filter(|item| wanted(item.kind));
    Vec::from_iter(items.map(|item| item.text)).join(" ")
}

fn in_body(typed: &str, wanted: impl Fn(Kind) -> bool) -> String {
    let main = format!(
        "use refinements, timing; import lib;
         type Item {{ sku: string }}
         protocol P(role A, role B) {{
           var total: int = 0;
           add(item: Item) from A to B reset t;
           rec Outer {{ rec Inner {{
             {typed}
           }} }}
           end(late: int) from A to B;
         }}
         protocol Other(role X, role Y) {{ rec Far {{ other(n: int) from X to Y; }} }}"
    );
    let lib = "module lib; type Box { n: int } aux protocol Q(role S) { }";
    offered(
        &Project::new(&[("main.scr", &main), ("lib.scr", lib)]),
        wanted,
    )
}

#[test]
fn names_of_the_kind_that_fits() {
    for (typed, names) in [
        ("a() from §", "A B"),
        ("a() from A to B, §", "A B"),
        ("choice at §", "A B"),
        ("continue In§", "Inner Outer"),
        ("do §", "Other P lib.Q"),
        ("do lib.§", "Other P lib.Q"),
        ("a() from A to B reset §", "t"),
        ("a() from A to B set §", "total"),
        (
            "a(own: int) from A to B where 1 < §",
            "item.sku item own total t false true",
        ),
        ("// from §", ""),
        ("a() from A to B where \"§", ""),
    ] {
        assert_eq!(
            in_body(typed, |kind| kind != Kind::Function),
            names,
            "{typed}"
        );
    }
    assert!(
        in_body("a(x: §", |_| true).starts_with("Item bool bytes double duration int lib.Box list")
    );
    assert!(in_body("a() from A to B where §", |_| true).contains(" startsWith "));
}

#[test]
fn keywords_are_those_that_the_parser_would_take() {
    let has = |offered: String, words: &str| {
        words
            .split(' ')
            .all(|word| offered.split(' ').any(|it| it == word))
    };
    assert!(has(in_body("§", |_| true), "choice rec many var"));
    assert!(has(
        in_body("a() from A to B §", |_| true),
        "where within after"
    ));
    assert_eq!(in_body("a() from A §", |_| true), "to");
    assert_eq!(in_body("choice §", |_| true), "at");
    let all = |text| offered(&Project::of(text), |_| true);
    assert!(has(all("§"), "global local wire tolerance"));
    assert!(has(all("use §"), "timing refinements concurrency"));
    assert!(has(all("wire W: §"), "grpc http lines thrift"));
    assert!(has(
        all("protocol P(role A, role B) { go() from A to B; } wire W: http { § }"),
        "session go"
    ));
}

#[test]
fn a_role_is_offered_what_its_peers_send_it() {
    let system = "local protocol S at A(role A, role B, role C) { go(n: int) to B; tell() to C; }
                  local protocol S at B(role A, role B) {\n§\n}";
    let labels = |text: &str| offered(&Project::of(text), |kind| kind == Kind::Label);
    assert_eq!(labels(system), "go(n: int) from A;");
    assert_eq!(labels(&system.replace('§', "g§() from A;")), "go");
}
