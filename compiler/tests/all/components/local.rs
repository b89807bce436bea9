use std::path::Path;

use sessc_compiler::local::LocalProtocol;
use sessc_compiler::source::SourceMap;
use sessc_compiler::{Compiler, views};

use super::support::*;

/// Each transition, as `0 B!hi 1`.
fn transitions(local: &LocalProtocol) -> String {
    let machine = local.machine.minimised(|_| (), |_, _| ()).0;
    let all = machine.state_ids().flat_map(|from| {
        machine[from].transitions.iter().map(move |next| {
            let letter = &local.graph[next.letter];
            let mark = if letter.from == local.role { '!' } else { '?' };
            let peer = local.graph.role_name(letter.peer(local.role));
            format!("{} {peer}{mark}{} {}", from.0, letter.label, next.to.0)
        })
    });
    all.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_local_protocol_may_wait_for_several_peers_and_keeps_its_clauses() {
    let checked = check(
        "use timing;
         local protocol P at A(role A, role B, role C) {
           rec L { ask() to B, C; choice at B, C { yes() from B within 1s; } or { no() from C; continue L; } }
         }",
    );
    assert_eq!(shown(&checked), "");
    let local = &checked.locals[0];
    assert_eq!(
        transitions(local),
        "0 B!ask 1, 1 C!ask 2, 2 B?yes 3, 2 C?no 0"
    );
    assert_eq!(
        local
            .graph
            .edges
            .iter()
            .flat_map(|edge| edge.clauses())
            .count(),
        1
    );
}

#[test]
fn a_call_takes_the_part_that_the_caller_is_passed_as() {
    let checked = check(
        "aux local protocol Ping at X(role X, role Y) { ping() to Y; }
         aux local protocol Ping at Y(role X, role Y) { ping() from X; }
         local protocol P at A(role A, role B) { do Ping(A, B); do Ping(B, A); }",
    );
    assert_eq!(shown(&checked), "");
    assert_eq!(transitions(&checked.locals[0]), "0 B!ping 1, 1 B?ping 2");
}

#[test]
fn a_projection_reads_back_as_the_same_machine() {
    let global = check(
        "global protocol P(role A, role B, role C) {
           rec L { choice at A { a() from A to B; b() from B to C; continue L; } or { e() from A to B; c() from B to C; d() from C to A; } }
         }",
    );
    let protocol = global.protocol().unwrap();
    let text = views::local(protocol, protocol.role("C").unwrap(), &global.sources);
    let checked = check(&text);
    assert_eq!(shown(&checked), "", "{text}");
    assert_eq!(transitions(&checked.locals[0]), "0 B?b 0, 0 B?c 1, 1 A!d 2");
}

#[test]
fn the_formatter_lays_components_out() {
    let format = |text: &str| {
        let sources = &mut SourceMap::default();
        Compiler::new()
            .format(Path::new("order.scr"), text.as_bytes(), sources)
            .unwrap()
    };
    assert_eq!(format(ORDER), ORDER);
    insta::assert_snapshot!(format(
        "on violation of a ,b   abort ; local protocol P at A (role A,role B){choice at A,B{a ()to B;}or{}}
         component X plays A in P{speaks W with B;local protocol{a(n:int)to B;}reorder a,b;
         insert b ( n=a.n+1,m=-1 )as default;map a (n=n*2-1);answer a with 200  \"{}\";guarantees order,timing;no  proxy;}"
    ));
}
