//! Proofs from one hand-written role, and from other properties alone.

use super::support::{expect, reported, system, verdict};

const MNESIA: &str = include_str!("../../../../protocols/mnesia/mnesia.scr");

#[test]
fn every_query_is_answered() {
    assert_eq!(reported(MNESIA), "");
    expect(MNESIA, "proved if no number overflows.");
}

#[test]
fn a_worker_that_drops_an_empty_packet_is_refuted() {
    let passing = "sols(count: int) to W3 where count >= 0 && count <= 2;";
    let dropping =
        "choice at W2 { sols(count: int) to W3 where given > 0 && count >= 0 && count <= 2; }
        or { empty() to User where given <= 0; }";
    let twin = MNESIA
        .replace(passing, dropping)
        .replace("at W2(", "at W2(role User, ");
    assert!(reported(&twin).contains("`PassW2` fails: `sols` can go without `sols`"));
    expect(&twin, "unknown: it rests on `Ring`");
}

#[test]
fn a_manager_that_asks_again_after_an_empty_round_is_refuted() {
    expect(&MNESIA.replace(" && found > 0 &&", " &&"), "E1303");
}

const SERVER: (&str, &str) = (
    "B",
    "ask(id: int) from A; query() to C; row() from C; tell(n: int) to A where n == id;",
);
const ANSWERS: &str = "response R in P at B: ask ~> tell where n == id";

#[test]
fn a_wait_needs_a_reason_to_end() {
    expect(
        &system(&[SERVER], &format!("{ANSWERS};")),
        "E1302: `row` never comes",
    );
    expect(
        &system(&[SERVER], &format!("{ANSWERS} fair row;")),
        "proved if `row`",
    );
    let assumed = format!("assume response Db in P: query ~> row; {ANSWERS} by Db;");
    expect(&system(&[SERVER], &assumed), "proved if `Db` holds.");
    let roles = [SERVER, ("C", "query() from B; row() to B;")];
    expect(
        &system(&roles, &format!("{ANSWERS};")),
        "unknown: B waits for `row`",
    );
    expect(&system(&roles, &assumed.replace("assume ", "")), "proved.");
}

#[test]
fn one_response_ends_one_wait() {
    let greedy = (
        "B",
        "ask() from A; query() to C; query() to C; row() from C; row() from C; tell() to A;",
    );
    let properties =
        "assume response Db in P: query ~> row; response R in P at B: ask ~> tell by Db;";
    expect(&system(&[greedy], properties), "unknown: B waits for `row`");
}

#[test]
fn a_wait_must_accept_each_response() {
    let properties = format!("assume response Db in P: query ~> row or down; {ANSWERS} by Db;");
    let server = ("B", &*format!("{} down() from C;", SERVER.1));
    expect(
        &system(&[server], &properties),
        "unknown: B waits for `row`",
    );
}

const RELAY: [(&str, &str); 2] = [
    ("B", "ask(id: int) from A; pass(n: int) to C where n == id;"),
    ("C", "pass(k: int) from B; tell(m: int) to A where m == k;"),
];

fn relay(first: &str, second: &str) -> String {
    format!(
        "response X in P at B: ask {first}; response Y in P at C: pass {second};
        response R in P: ask ~> tell where m == id by X, Y;"
    )
}

#[test]
fn a_chain_knows_only_what_its_links_say() {
    let (first, second) = ("~> pass where n == id", "~> tell where m == k");
    expect(&system(&RELAY, &relay(first, second)), "proved.");
    expect(
        &system(&RELAY, &relay("~> pass", second)),
        "unknown: no property after `by` says what follows `tell`",
    );
    expect(
        &system(&RELAY, &relay(first, &format!("if k > 0 {second}"))),
        "unknown: no property after `by` says what follows `pass`",
    );
}

#[test]
fn links_can_split_the_cases() {
    let properties = "response X in P: ask ~> pass where n == id;
        response Y in P: pass if k > 0 ~> tell where m == k; response Z in P: pass if k < 1 ~> tell where m == k;
        response R in P: ask ~> tell where m == id by X, Y, Z;";
    expect(&system(&RELAY, properties), "proved.");
}

#[test]
fn a_chain_that_loops_needs_a_variant() {
    let roles = [(
        "A",
        "rec X { choice at B { ping(n: int) from B; choice at A { pong(n: int) to B; continue X; } or { done() to C; } } or { } }",
    )];
    let properties = |step: &str| {
        format!(
            "assume response X in P: ping ~> pong where trigger.n > 0 && n == trigger.n{step} or done;
            assume response Y in P: pong ~> ping where n <= trigger.n;
            response R in P: ping ~> done by X, Y variant n fair ping;"
        )
    };
    expect(
        &system(&roles, &properties(" - 1")),
        "proved if `X` holds; `Y` holds",
    );
    expect(
        &system(&roles, &properties("")),
        "unknown: the loop through",
    );
}

#[test]
fn a_chain_needs_each_message_to_be_read() {
    let properties = relay("~> pass where n == id", "~> tell where m == k");
    let with = |before: &str| {
        system(
            &[RELAY[0], ("C", &format!("{before} {}", RELAY[1].1))],
            &properties,
        )
    };
    expect(&with("other() from B;"), "unknown: the system is unsafe");
    let dawdling = with("rec X { choice at C { tick() to D; continue X; } or { ready() to D; } }");
    expect(
        &dawdling,
        "unknown: `pass` from B to C may never be read, since C can loop",
    );
    expect(
        &dawdling.replace("by X, Y", "by X, Y fair pass"),
        "proved if each `pass` from B to C is read in the end.",
    );
    assert_eq!(
        verdict(&with("start() from D;")),
        "proved if each open role sends what is awaited from it."
    );
}

#[test]
fn a_reader_can_be_kept_waiting_by_a_loop_elsewhere() {
    let roles = [
        RELAY[0],
        ("C", &*format!("start() from D; {}", RELAY[1].1)),
        (
            "D",
            "rec X { choice at D { tick() to A; continue X; } or { start() to C; } }",
        ),
    ];
    let properties = relay("~> pass where n == id", "~> tell where m == k");
    expect(
        &system(&roles, &properties),
        "unknown: `pass` from B to C may never be read, since C can wait",
    );
}

#[test]
fn a_global_protocol_can_chain_what_is_assumed() {
    let text =
        "use responses; global protocol P(role A, role B) { ask() from A to B; start() from B to A;
          rec X { choice at B { wait() from B to A; continue X; } or { done() from B to A; } } }
        response X in P: ask ~> start; assume response Y in P: start ~> done;
        response R in P: ask ~> done by X, Y;";
    expect(text, "proved if `Y` holds.");
}

#[test]
fn what_an_open_role_is_assumed_to_send_may_never_be_read() {
    let properties = "assume response X in P: ask ~> row; response Y in P at B: row ~> tell;
        response R in P: ask ~> tell by X, Y;";
    let server = |first: &str| {
        let body = format!(
            "rec L {{ choice at A, C {{ ask() from A; {first} }} or {{ row() from C; tell() to A; continue L; }} }}"
        );
        system(&[("B", &body)], properties)
    };
    expect(
        &server(""),
        "unknown: `row` from C to B may never be read, since B can end",
    );
    expect(
        &server("continue L;"),
        "proved if `X` holds; B does not pass over C for ever.",
    );
}

#[test]
fn a_guard_on_an_assumed_response_is_an_assumption() {
    let server = SERVER
        .1
        .replace("row() from C", "row(k: int) from C where k > 0");
    let properties = format!("assume response Db in P: query ~> row; {ANSWERS} by Db;");
    expect(
        &system(&[("B", &server)], &properties),
        "proved if `Db` holds; what an open role sends passes",
    );
}

#[test]
fn a_role_that_may_stop_breaks_a_chain() {
    let optional = format!("choice at C {{ hi() to D; {} }} or {{ }}", RELAY[1].1);
    let properties = relay("~> pass where n == id", "~> tell where m == k");
    expect(
        &system(&[RELAY[0], ("C", &optional)], &properties),
        "unknown: the system is unsafe",
    );
}

#[test]
fn a_chain_names_what_safety_assumes() {
    let first =
        "ask(id: int) from A; pass(n: int) to C where n == id; log(k: int) to D where k == id + 1;";
    let properties = relay("~> pass where n == id", "~> tell where m == k");
    expect(
        &system(&[("B", first), RELAY[1]], &properties),
        "proved if no number overflows.",
    );
}
