use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::plugins;

fn try_format(text: &str) -> Result<String, Vec<Diagnostic>> {
    let mut sources = SourceMap::default();
    format(sources.add("a.scr", text), &sources, &plugins::stock())
}

#[track_caller]
fn check(written: &str, expected: &str) {
    assert_eq!(try_format(written).unwrap(), expected);
    assert_eq!(try_format(expected).unwrap(), expected);
}

#[test]
fn blocks_and_statements_get_their_own_lines() {
    check(
        "module  a . b ;import c;\n\n\n\nglobal protocol P <sig M>( role A ,role B )\n{\n\n\tchoice at A\n\t{ \
         x (n :list<int>)from A to B ;() from B to A; }\n\tor\n\t{ }\n\n\n rec L{ do P <x>(A,B)\n;continue L;}\n\n}\
         aux protocol Q(role A,role B){}",
        "\
module a.b;
import c;

global protocol P<sig M>(role A, role B) {
  choice at A {
    x(n: list<int>) from A to B;
    () from B to A;
  } or {}

  rec L {
    do P<x>(A, B);
    continue L;
  }
}

aux protocol Q(role A, role B) {}
",
    );
}

#[test]
fn comments_stay_where_they_were() {
    check(
        "(*) one\nprotocol P(role A, /* two */ role B)  // three  \n{ // four\n\t/* five\n\t * six */\n\
         choice at A { a() from A to B;(* seven *)\n// eight\n}\n// nine\nor { b() from A to B; }\n}\n// ten",
        "\
(*) one
protocol P(role A, /* two */ role B) // three
{ // four
  /* five
   * six */
  choice at A {
    a() from A to B; (* seven *)
    // eight
  }
  // nine
  or {
    b() from A to B;
  }
}

// ten
",
    );
}

#[test]
fn breaks_inside_a_statement_stay() {
    check(
        "type T{a:int,b:int}\ntype U {\na: int,\n      }\nprotocol P\n(\nrole A,\nrole B\n) { a()\n\nfrom A to B; @\"x\" }",
        "\
type T { a: int, b: int }
type U {
  a: int,
}
protocol P(
  role A,
  role B
) {
  a()
    from A to B; @\"x\"
}
",
    );
}

#[test]
fn operators_are_spaced_and_strings_are_not_touched() {
    let protocol =
        |body| format!("use refinements;\nprotocol P(role A, role B) {{\n  {body};\n}}\n");
    check(
        &protocol(
            r#"a(n:int) from A to B where -n<n-1e-3&&! (n in [ -1,2 ])?r'a,  b;//\'=="{ ":{1:n>2}[1]"#,
        ),
        &protocol(
            r#"a(n: int) from A to B where -n < n - 1e-3 && !(n in [-1, 2]) ? r'a,  b;//\' == "{ " : { 1: n > 2 }[1]"#,
        ),
    );
}

#[test]
fn line_endings_stay() {
    check(
        "module a ;\r\n/* b\r\nc */ import d;",
        "module a;\r\n/* b\r\nc */ import d;\r\n",
    );
}

#[test]
fn a_lone_carriage_return_breaks_a_line_too() {
    check(
        "module a;\r\r// b\rimport c;",
        "module a;\n\n// b\nimport c;\n",
    );
}

#[test]
fn a_file_that_does_not_parse_is_refused() {
    let errors = try_format("protocol P(role A) { a() from A }").unwrap_err();
    assert_eq!(errors[0].code, syntax::UNEXPECTED);
}

const TRAVEL_LIKE: &str = "use timing , refinements ; type F { n : string } \
    global protocol P ( role A , role B ) { a ( x : int , y : list < F > ) from A to B within 5s \
    where x - 1 < 2 ? ! ( x == 3 ) : y [ 0 ] . n != \"\" ; choice at A { } or { rec L { do Q ( A , B ) ; } } }";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// `format` itself checks that tokens and comments survive.
    #[test]
    fn any_layout_settles_in_one_pass(gaps in prop::collection::vec(prop::sample::select(&[
        " ", " ", " ", " ", "\t ", "\n", "\n\n\n  ", " // c\n", "\n\t// c\n\n", " /* c */ ", "\n  (* c\n   d *)\n", "\n/* c\n*/ ",
    ][..]), 100)) {
        let text: String = TRAVEL_LIKE.split(' ').zip(gaps).flat_map(|(token, gap)| [gap, token]).collect();
        let once = try_format(&text).unwrap();
        prop_assert_eq!(try_format(&once).unwrap(), once);
    }
}
