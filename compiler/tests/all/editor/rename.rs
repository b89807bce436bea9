use sessc_compiler::diagnostic::Diagnostic;
use sessc_compiler::editor::Edited;
use sessc_compiler::plugin::{Analysis, Lowering, Place, Plugin, Syntax};
use sessc_compiler::source::SourceLoader;
use sessc_compiler::syntax::toolkit::{Input, Parsed, word};
use sessc_compiler::syntax::tree::Block;

use super::*;

/// Renames from each word that follows a `§`, and expects exactly those to change.
fn renames(files: &[(&str, &str)]) {
    let mut project = Project::new(files);
    for (path, text) in files {
        for (count, (at, _)) in text.match_indices('§').enumerate() {
            (project.path, project.offset) = (path.into(), at - count * '§'.len_utf8());
            let old = text[at + '§'.len_utf8()..]
                .split(|c: char| !c.is_alphanumeric())
                .next()
                .unwrap();
            let edits = project.ask(|editor, path, offset| editor.rename(path, offset, "Fresh"));
            let edits = edits.unwrap_or_else(|cause| panic!("{cause}, at {at} of {text}"));
            for (path, text) in files {
                assert_eq!(
                    project.text_after(&edits, path),
                    text.replace(&format!("§{old}"), "Fresh")
                );
            }
        }
    }
}

fn renames_in(text: &str) {
    renames(&[("main.scr", text)]);
}

fn renamed(text: &str, new: &str) -> Result<String, String> {
    let project = Project::of(text);
    let edits = project.ask(|editor, path, offset| editor.rename(path, offset, new))?;
    Ok(project.text_after(&edits, "main.scr"))
}

#[test]
fn a_role_is_passed_by_position_or_by_name() {
    renames_in(
        "protocol P(role §A, role B) { choice at §A { a() from §A to B; do Q(B, §A); do R; } }
         aux protocol Q(role A, role B) { q() from A to B; }
         aux protocol R(role §A, role B) { r() from §A to B; disconnect §A and B; }
         protocol Other(role A, role B) { a() from A to B; }",
    );
}

#[test]
fn local_protocols_of_one_system_share_their_names() {
    let system = "local protocol S at A(role A, role B) { go(n: int) to B; }
                  local protocol S at B(role A, role B) { go(n: int) from A; }";
    let other = "local protocol T at A(role A, role B) { go(n: int) to B; }";
    for word in ["S", "A", "go", "n:"] {
        renames_in(&(system.replace(word, &format!("§{word}")) + other));
    }
}

#[test]
fn an_implementation_shares_the_names_of_its_model() {
    let model = "protocol G(role A, role B) { go(n: int) from A to B; }";
    let own =
        "import lib; local protocol L at B(role B, role A) implements lib.G { go(n: int) from A; }";
    for word in ["G", "A", "go", "n:"] {
        let [model, own] = [model, own].map(|text| text.replace(word, &format!("§{word}")));
        renames(&[("lib.scr", &model), ("main.scr", &own)]);
    }
}

#[test]
fn a_loop_is_the_nearest_of_its_name() {
    renames_in(
        "protocol P(role A, role B) {
           rec §X { choice at A { a() from A to B; continue §X; }
                    or { b() from A to B; rec X { c() from A to B; continue X; } } } }",
    );
}

#[test]
fn a_field_goes_with_the_reads_that_it_can_reach() {
    renames_in(
        "use refinements, timing;
         protocol P(role A, role B) {
           first(d: duration) from A to B where d > 1s;
           choice at A { a(§d: duration) from A to B; } or { b(§d: duration) from A to B; }
           c(all: list<int>) from B to A within §d where all.all(d, d > 0) && §d > 1s;
           do Q(A, B);
           last(d: duration) from A to B where d > 2s;
         }
         aux protocol Q(role X, role Y) { q() from X to Y where §d < 9s; }",
    );
}

#[test]
fn variables_and_clocks() {
    renames_in(
        "use refinements;
         protocol P(role A, role B) {
           var §seen: map<int, bool> = {} limit 9;
           a(k: int) from A to B where !(k in §seen) set §seen[k] = true;
           do Q(A, B);
         }
         aux protocol Q(role X, role Y) { q() from X to Y where size(§seen) > 0; }",
    );
    renames_in(
        "use timing, refinements;
         protocol P(role A, role B) {
           a(t: int) from A to B reset §t;
           b() from B to A when §t <= 5s where t > 0;
         }",
    );
    renames_in(
        "(*# RefinementTypes #*)
         protocol P(role A, role B) {
           rec L [§n<A, B>: (n: int{n >= 0}) = 0] { more(x: int{x = §n}) from A to B; continue L [§n + 1]; }
         }",
    );
}

#[test]
fn the_names_in_properties() {
    let text = "use refinements, invariants;
        protocol Till(role Shop, role Bank) {
          var sum: int = 0;
          invariant Bank.sum >= old(Bank.sum);
          pay(cents: int) from Shop to Bank where cents > 0 set sum = sum + cents;
        }
        system Till { queue Shop to Bank <= 1; alone Bank { invariant sum >= 0; } }";
    for word in ["Till", "Shop", "Bank", "sum", "pay", "cents"] {
        renames_in(&text.replace(word, &format!("§{word}")));
    }
}

#[test]
fn the_names_in_a_response() {
    let text = "use refinements, responses;
        protocol Till(role Shop, role Bank) {
          var tries: int = 0;
          pay(cents: int) from Shop to Bank set tries = tries + 1;
          ok(sum: int) from Bank to Shop where sum == cents;
        }
        response R in Till at Bank: pay from Shop if cents > 0 ~> ok to Shop where sum == pay.cents
          variant 3 - tries fair ok;";
    for word in ["Till", "Shop", "Bank", "tries", "pay", "cents", "ok", "sum"] {
        renames_in(&text.replace(word, &format!("§{word}")));
    }
}

#[test]
fn every_kind_across_files() {
    let files = [
        ("lib.scr", "module lib; type Item { sku: string }
            protocol Order(role Buyer, role Seller) {
              item(what: Item, count: int) from Buyer to Seller; done(total: int) from Seller to Buyer; }"),
        ("api.scr", r#"module api;
            wire Api: http { session = header["s"];
              item = request POST "/i" { what = Item { sku: body.s }, count = body.n };
              done from Seller = reply item { total = body.t }; }
            link Buyer, Seller over Api;"#),
        ("main.scr", "module main; import lib as l; import api;
            type Box { items: list<l.Item> }
            on violation of item to Seller in Order drop;
            component Old plays Buyer in Order {
              speaks Api with Seller;
              local protocol { item(what: l.Item, count: int) to Seller; done(total: int) from Seller; }
              map item(count = count + 1);
              map done(total = total + latest.Buyer.item.count);
            }"),
        ("user.scr", "module user; import lib; protocol U(role X, role Y) { do lib.Order(X, Y); }"),
    ];
    for word in [
        "Item", "Order", "Buyer", "Seller", "item", "done", "count", "total", "Api", "Old",
    ] {
        let marked = files.map(|(_, text)| {
            let words = text.split_inclusive(|c: char| !c.is_alphanumeric());
            let is_it = |it: &str| it.trim_end_matches(|c: char| !c.is_alphanumeric()) == word;
            String::from_iter(words.flat_map(|it| [if is_it(it) { "§" } else { "" }, it]))
        });
        renames(&Vec::from_iter(
            files
                .iter()
                .zip(&marked)
                .map(|((path, _), text)| (*path, &**text)),
        ));
    }
}

#[test]
fn a_wire_keeps_reading_the_old_name() {
    let text = r#"protocol P(role A, role B) {
          choice at A { get(§id: int) from A to B; } or { put(id: int, n: int) from A to B; }
          got(n: int) from B to A where n == id; }
        wire W: http { session = header["s"];
          get = request GET "/x/{id}";
          put = request PUT "/x" {n = body.m};
          got = reply get, put; }
        link A, B over W;"#;
    let after = renamed(&format!("use refinements; {text}"), "key").unwrap();
    assert!(after.contains(r#""/x/{id}" { key = path.id };"#), "{after}");
    assert!(after.contains("{ key = body.id,n = body.m};"), "{after}");
}

#[test]
fn a_field_that_is_the_whole_body_needs_no_mapping() {
    let main = r#"protocol P(role A, role B) { ask() from A to B; tell(§n: int) from B to A; }
        wire T: thrift "s.thrift" { session = connection; ask = request S.ask; tell = reply ask; }
        link A, B over T;"#;
    let idl = "service S { i64 ask() }";
    renames(&[("main.scr", main), ("s.thrift", idl)]);
}

#[test]
fn what_would_change_the_meaning_is_refused() {
    let text = "use refinements; type T { f: int }
        protocol P(role A, role B) {
          rec X { rec Y { choice at A { a(x: int) from A to B; continue X; } or { o() from A to B; } } }
          b(y: int) from A to B; c(z: int) from A to B;
          d(l: list<int>) from A to B where y > 0 && l.all(i, i > y); }";
    for (at, new, cause) in [
        ("A, role", "B", "already has a meaning"),
        ("Y {", "X", "already has a meaning"),
        ("b(y", "c", "already has a meaning"),
        ("z:", "y", "already has a meaning"),
        ("y:", "i", "already has a meaning"),
        ("y:", "true", "already has a meaning"),
        ("T {", "int", "already has a meaning"),
        ("y:", "two words", "not a name"),
        ("int>", "whole", "declares `int`"),
        ("f:", "g", "a record's field"),
        ("choice", "pick", "no name here"),
    ] {
        let refusal = renamed(&text.replacen(at, &format!("§{at}"), 1), new).unwrap_err();
        assert!(refusal.contains(cause), "{at} to {new}: {refusal}");
    }
    // No read can see the two at once.
    renamed(&text.replace("x:", "§x:"), "z").unwrap();
}

#[test]
fn text_that_is_not_understood_may_hide_a_use() {
    let broken = "protocol P(role §A, role B) { a() from A to B; b( from B to A; }";
    assert!(
        renamed(broken, "C")
            .unwrap_err()
            .contains("main.scr:1 first")
    );

    struct Audit;
    impl Plugin for Audit {
        fn name(&self) -> &'static str {
            "audit"
        }
        fn keywords(&self) -> &'static [(Place, &'static str)] {
            &[(Place::Clause, "audit")]
        }
        fn parse<'a>(
            &self,
            _: Place,
            _: &str,
            input: Input<'a>,
            _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
        ) -> Parsed<'a, Syntax> {
            word(word(input)?.0).map(|(rest, name)| (rest, Syntax::new(name)))
        }
        fn lower(&self, _: &Analysis<'_>, _: &mut Lowering, _: &mut Vec<Diagnostic>) {}
    }
    let mut project =
        Project::of("use audit; protocol P(role §A, role B) { a() from A to B audit A; }");
    project.compiler = Compiler::new().with_plugin(Audit);
    let refusal = project.ask(|editor, path, offset| editor.rename(path, offset, "C"));
    assert!(refusal.unwrap_err().contains("does not say what `A` is"));
}

/// What the proxies run, but for the text of clauses and of the outline.
fn behaviour(project: &Project, loader: &dyn SourceLoader) -> String {
    let checked = project.compiler.check(&project.path, None, loader).unwrap();
    assert!(!checked.has_errors(), "{:?}", checked.diagnostics);
    let protocol = checked.protocol().unwrap();
    let roles = protocol.roles().map(|(role, _)| checked.ir(protocol, role));
    let components = checked.components.iter().map(|it| checked.component_ir(it));
    let each = roles.chain(components).map(|ir| {
        let ir = ir.unwrap();
        format!("{:?}", (ir.monitor, ir.wires, ir.component))
    });
    each.collect()
}

#[test]
fn any_name_in_a_ready_protocol_leaves_its_proxies_as_they_were() {
    let travel = [
        (
            "travel.scr",
            include_str!("../../../../protocols/travel/travel.scr"),
        ),
        (
            "travel.proto",
            include_str!("../../../../protocols/travel/travel.proto"),
        ),
    ];
    let order = [(
        "order.scr",
        include_str!("../../../../protocols/order/order.scr"),
    )];
    for files in [&travel[..], &order] {
        let (mut project, text) = (Project::new(files), files[0].1);
        let before = behaviour(&project, &project.loader);
        let (mut done, mut renamed) = (Vec::new(), 0);
        for (at, _) in text.match_indices([' ', '(']) {
            project.offset = at + 1;
            if done.contains(&project.offset) || !text[at + 1..].starts_with(char::is_alphabetic) {
                continue;
            }
            let Ok(place) = project.ask(|editor, path, offset| editor.renamable(path, offset))
            else {
                continue;
            };
            let new = format!("{}0_", &text[place.start..place.end]);
            let edits = &project
                .ask(|editor, path, offset| editor.rename(path, offset, &new))
                .unwrap();
            done.extend(edits.iter().map(|edit| edit.place.start));
            let loader = &project.loader;
            assert!(
                behaviour(&project, &Edited { loader, edits }).replace("0_", "") == before,
                "{new}"
            );
            renamed += 1;
        }
        assert!(renamed > 12, "{renamed}");
    }
}
