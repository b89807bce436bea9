//! One snapshot for each code, with the text that draws it.

use sessc_compiler::expr;
use sessc_compiler::plugins::{refinements, timing};

use super::support::{check, codes_of, file, shown};

const EXAMPLES: &[(&str, &str)] = &[
    (
        "E0501",
        "a(s: string) from A to B where s.matches(\"\\d+\");\n  b() from B to A within 5sec;",
    ),
    (
        "E0502",
        "a(x: int) from A to B where x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x+x > 0;",
    ),
    ("E0503", "a(amount: int) from A to B where amuont > 0;"),
    (
        "E0504",
        "use refinements;\ntype Flight { number: string, price: int }\nglobal protocol P(role A, role B) {\n  a(f: Flight) from A to B where f.prise > 0 && f.cost > 0;\n}\n",
    ),
    (
        "E0505",
        "a(id: int, name: string) from A to B where id == name;\n  b() from B to A within 5;",
    ),
    (
        "E0506",
        "a(s: string) from A to B where s.startswith(\"x\") && s.substring(\"1\") == \"\";",
    ),
    (
        "E0507",
        "a(s: string) from A to B where s.matches(\"[a-\") && \"x\".matches(s);",
    ),
    (
        "E0508",
        "a(d: duration) from A to B where d < duration(\"soon\");",
    ),
    (
        "E0509",
        "a(x: Token) from A to B;\n  b(y: Token) from B to A where y == x;",
    ),
    (
        "E0520",
        "var total: int = 0;\n  price(cents: int) from C to A;\n  order() from A to B set total = cents;\n  bill(due: int) from B to A where due == total;",
    ),
    (
        "E0521",
        "choice at A { code(x: int) from A to B; } or { none() from A to B; }\n  b(y: int) from B to A where y == x;",
    ),
    (
        "E0522",
        "choice at A { a(id: int) from A to B; } or { b(id: string) from A to B; }\n  c(k: int) from B to A where k == id;",
    ),
    (
        "E0523",
        "var n: int = 0;\n  var n: int = 1;\n  var m: int = n;\n  a() from A to B;\n  var late: int = 0;\n  b() from B to A;",
    ),
    (
        "E0524",
        "var seen: list<int> = [];\n  var n: int = 0 limit 5;\n  a() from A to B;",
    ),
    (
        "E0525",
        "var total: int = 0;\n  a(x: int) from A to B set totl = x;\n  b() from B to A set total = 1 set total = 2;",
    ),
    (
        "E0526",
        "rec L [n<A, D>: int = 0] {\n    a() from A to B;\n    continue L [1, 2];\n  }",
    ),
    (
        "E0527",
        "ask(least: int) from A to B where least > 100;\n  offer(price: int) from B to A where price >= least && price < 50;",
    ),
    (
        "W0520",
        "var n: int = 0;\n  open() from A to B;\n  many {\n    add() from A to B set n = n + 1;\n    added(count: int) from B to A where count == n;\n  }",
    ),
    (
        "W0521",
        "ask(amount: int) from A to B where amount > 0;\n  choice at B {\n    small() from B to A where amount < 100;\n  } or {\n    large() from B to A where amount > 100;\n  }",
    ),
    (
        "W0522",
        "rec L [left<A, B>: (n: int{n >= 0}) = 5] {\n    take(x: int{x > 0}) from A to B;\n    continue L [left - x];\n  }",
    ),
    (
        "N0520",
        "a(s: string) from A to B where s.matches(\"^[a-z]+$\");",
    ),
    (
        "E0601",
        "a() from A to B reset timer;\n  b() from B to A when timr <= 5s;",
    ),
    (
        "E0602",
        "a() from A to B reset t, u;\n  b() from B to A when t == 5s && t < u && (t < 1s || t > 2s);",
    ),
    (
        "E0603",
        "a() from A to B reset t;\n  b() from B to C;\n  c() from C to A when t <= 5s;",
    ),
    (
        "E0604",
        "use timing;\ntolerance 1s;\ntolerance 2s;\nglobal protocol P(role A, role B) { a() from A to B; }\n",
    ),
    (
        "E0605",
        "a() from A to B reset t;\n  b() from B to A when t >= 10s;\n  c() from A to B when t <= 5s;",
    ),
    (
        "E0610",
        "a() from A to B expires after 5s;\n  b() from B to A, C expires after 1s expires after 2s;",
    ),
    ("W0601", "a() from A to B within 5s;"),
    (
        "W0602",
        "a() from A to B reset t;\n  b() from B to A within 6s;\n  c() from A to B when t <= 5s;",
    ),
    (
        "N0601",
        "a(ttl: int) from A to B;\n  b() from B to A within ttl * 1s;",
    ),
];

#[test]
fn every_code_has_a_snapshot() {
    let all = [
        expr::codes::CODES,
        refinements::codes::CODES,
        timing::codes::CODES,
    ]
    .concat();
    for code in all {
        let (_, text) = EXAMPLES
            .iter()
            .find(|(id, _)| *id == code.id)
            .expect(code.id);
        let checked = check(text);
        let (found, shown) = (codes_of(&checked), shown(&checked));
        assert!(
            !found.is_empty() && found.iter().all(|id| *id == code.id),
            "{}:\n{shown}",
            code.id
        );
        insta::assert_snapshot!(code.id, format!("{}\n{shown}", file(text)));
    }
}
