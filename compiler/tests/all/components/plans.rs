//! What mediators do with the order of messages and with calls.

use sessc_compiler::source::MemoryLoader;
use sessc_compiler::views::mediator::describe;
use sessc_ir::Ir;
use sessc_ir::mediator::{MAX_UNREAD, Rejection, Side, Stage};
use sessc_ir::monitor::{MessageId, StateId};

use super::support::*;

/// A wire with a request for each of `calls`, and then `replies`.
pub fn http(name: &str, calls: &str, replies: &str) -> String {
    let call = |label| format!("  {label} = request POST \"/{name}/{label}\";\n");
    let calls: String = calls.split(' ').map(call).collect();
    format!("wire {name}: http {{\n  session = query[\"id\"];\n{calls}  {replies}\n}}\n")
}

#[test]
fn the_old_client_buys_in_the_seller_s_order() {
    assert_eq!(shown(&check(ORDER)), "");
    let mut session = Session::of(ORDER);
    assert_eq!(
        session.component(r#"address {"city":"Oslo"}"#),
        "answer address"
    );
    assert_eq!(session.component("ping"), "answer ping");
    assert_eq!(
        session.component(r#"item {"sku":"x"}"#),
        r#"forward hello {"version":1}; forward item {"sku":"x"}; forward address {"city":"Oslo"}"#
    );
    assert!(!session.may_end());
    assert_eq!(
        session.network(r#"receipt {"id":"r"}"#),
        r#"deliver receipt {"id":"r"}"#
    );
    assert!(session.may_end());
    insta::assert_snapshot!(describe(&session.ir, "Legacy"));
}

#[test]
fn a_message_out_of_the_component_s_order_changes_nothing() {
    let mut session = Session::of(ORDER);
    let before = session.state.clone();
    let expected = vec![MessageId(0)];
    assert_eq!(
        session.accept(Side::Component, "item"),
        Err(Rejection::Order { expected })
    );
    assert_eq!(session.state, before);
}

#[test]
fn a_proxy_translates_only_where_it_must() {
    let role = "choice at C { a(n: int) from C to S; } or { b() from C to S; } ok() from S to C;";
    let wires = http("W", "a b", "ok = reply a, b;")
        + &http("V", "a b", "ok = reply a, b;")
        + "link C, S over W;";
    let of = |component| ir(&(system(role, component) + &wires)).component;
    assert_eq!(of("speaks W;"), None);
    assert_eq!(
        of("local protocol { a(n: int, extra: bool) to S; ok() from S; }"),
        None
    );
    assert_eq!(of("speaks V;").unwrap().mediator.plan, None);
    assert_eq!(of("map a(n = n + 1);").unwrap().mediator.plan, None);
    let reordered =
        of("local protocol { a(n: int) to S; ok() from S; b() to S; } drop b; answer b;");
    assert!(reordered.unwrap().mediator.plan.is_some());
}

#[test]
fn the_identity_ends_each_call_as_its_sender_expects() {
    let role =
        "a() from C to S; b() from C to S; ok() from S to C; c() from C to S; done() from S to C;";
    let wires = http("W", "a b c done", "ok = reply b;")
        + &http("V", "a b c", "ok = reply b; done = reply c;");
    let mut session = Session::of(&(system(role, "speaks V;") + &wires + "link C, S over W;"));
    assert_eq!(session.component("a"), "forward a; answer a");
    assert_eq!(session.component("b"), "forward b and relay");
    assert_eq!(session.network("ok"), "deliver ok");
    assert_eq!(session.component("c"), "forward c");
    assert_eq!(session.network("done"), "deliver done; answer done");
}

#[test]
fn runs_that_overlap_are_translated_as_they_come() {
    let role = "many { a() from C to S; ok() from S to C; } end() from C to S;";
    let source = format!(
        "use concurrency;\n{}{}",
        system(role, "speaks V;"),
        http("V", "a end", "ok = reply a;")
    );
    let mut session = Session::of(&source);
    assert_eq!(
        [session.component("a"), session.component("a")],
        ["forward a"; 2]
    );
}

#[test]
fn a_keep_alive_may_go_on_for_ever() {
    let own = "local protocol { a() to S; rec L { choice at C { ping() to S; pong() from S; continue L; } or { b() to S; } } }
               drop ping; insert pong();";
    let mut session = Session::of(&system("a() from C to S; b() from C to S;", own));
    assert_eq!(session.component("a"), "forward a");
    for _ in 0..3 {
        assert_eq!(session.component("ping"), "deliver pong");
    }
    assert_eq!(session.component("b"), "forward b");
    assert!(session.may_end());
}

#[test]
fn a_mediator_polls_for_a_component_that_waits() {
    let role = "job() from C to S; rec L { poll() from C to S; choice at S { busy() from S to C; continue L; } or { done() from S to C; } }";
    let own = "local protocol { job() to S; done() from S; } insert poll(); drop busy;";
    let mut session = Session::of(&system(role, own));
    assert_eq!(session.component("job"), "forward job; forward poll");
    assert_eq!(session.network("busy"), "forward poll");
    assert_eq!(session.network("done"), "deliver done");
}

#[test]
fn a_default_decides_only_what_the_component_leaves_open() {
    let role =
        "choice at C { coupon() from C to S; } or { none() from C to S; } pay() from C to S;";
    let own = "local protocol { choice at C { coupon() to S; } or { } pay() to S; } insert none() as default;";
    let mut session = Session::of(&system(role, own));
    assert_eq!(session.step(), None);
    assert_eq!(session.component("coupon"), "forward coupon");
    assert_eq!(
        Session::of(&system(role, own)).component("pay"),
        "forward none; forward pay"
    );
}

#[test]
fn a_message_is_dropped_only_on_the_runs_that_have_no_use_for_it() {
    let role = "item() from C to S; choice at S { more() from S to C; coupon() from C to S; } or { enough() from S to C; }";
    let own = "local protocol { coupon() to S; item() to S; choice at S { more() from S; } or { enough() from S; } }
               reorder coupon, item; drop coupon;";
    for (reply, actions) in [
        ("more", "deliver more; forward coupon"),
        ("enough", "deliver enough"),
    ] {
        let mut session = Session::of(&system(role, own));
        assert_eq!(
            [session.component("coupon"), session.component("item")],
            ["", "forward item"]
        );
        assert_eq!(session.network(reply), actions);
        assert!(session.may_end());
    }
}

#[test]
fn a_message_that_could_be_dropped_gets_room_instead() {
    let own = "local protocol { b() to S; a() to S; } reorder a, b; drop b; insert b();";
    let mut session = Session::of(&system("a() from C to S; b() from C to S;", own));
    assert_eq!(
        [session.component("b"), session.component("a")],
        ["", "forward a; forward b"]
    );
}

#[test]
fn messages_of_different_peers_change_places_unasked() {
    let role = "a() from S to C; b() from T to C; c() from C to S; d() from C to T;";
    let mut session = Session::of(&system(
        role,
        "local protocol { d() to T; b() from T; a() from S; c() to S; }",
    ));
    assert_eq!([session.network("a"), session.network("b")], ["", ""]);
    assert_eq!(session.component("d"), "deliver b; deliver a");
    assert_eq!(session.component("c"), "forward c; forward d");
}

#[test]
fn a_peer_s_call_is_answered_where_the_component_must_hear_the_next_first() {
    let own = "local protocol { b() from S; a() from S; } reorder a, b; answer a;";
    let source = system("a() from S to C; b() from S to C;", own)
        + &http("W", "a b", "")
        + "link C, S over W;";
    let mut session = Session::of(&source);
    assert_eq!(session.network("a"), "answer a");
    assert_eq!(session.network("b"), "deliver b; answer b; deliver a");
}

#[test]
fn a_component_that_runs_ahead_is_pushed_back_and_loses_nothing() {
    let role = "go() from S to C; rec L { a(n: int) from C to S; continue L; }";
    let own = "local protocol { rec L { a(n: int) to S; continue L; } } drop go;";
    let mut session = Session::of(&system(role, own));
    let held = (0..=MAX_UNREAD).map(|n| session.component(&format!("a {{\"n\":{n}}}")));
    assert_eq!(held.collect::<String>(), "");
    assert_eq!(session.accept(Side::Component, "a"), Err(Rejection::Full));
    let all = (0..=MAX_UNREAD).map(|n| format!("forward a {{\"n\":{n}}}"));
    assert_eq!(session.network("go"), all.collect::<Vec<_>>().join("; "));
}

#[test]
fn a_long_reversal_gets_the_buffer_that_it_needs() {
    let labels = || (0..20).map(|n| format!("m{n}"));
    let role: String = labels()
        .map(|label| format!("{label}() from C to S; "))
        .collect();
    let own: String = labels()
        .rev()
        .map(|label| format!("{label}() to S; "))
        .collect();
    let own = format!(
        "local protocol {{ {own} }} reorder {};",
        Vec::from_iter(labels()).join(", ")
    );
    let session = Session::of(&system(&role, &own));
    assert_eq!(session.mediator().plan.as_ref().unwrap().capacity, 20);
}

#[test]
fn components_may_stand_in_a_file_of_their_own() {
    let (protocol, component) = ORDER.split_at(ORDER.find("component Legacy").unwrap());
    let files =
        MemoryLoader::default().with("shop.scr", protocol.replace("module order", "module shop"));
    let checked = check_with(&format!("import shop;\n{component}"), files);
    assert_eq!(shown(&checked), "");
    assert_eq!(
        ir_of(&checked).component.unwrap().mediator,
        *Session::of(ORDER).mediator()
    );
}

#[test]
fn a_damaged_plan_does_not_load() {
    let load = |damage: fn(&mut Vec<Stage>)| {
        let mut ir = ir(ORDER);
        damage(
            &mut ir
                .component
                .as_mut()
                .unwrap()
                .mediator
                .plan
                .as_mut()
                .unwrap()
                .stages,
        );
        Ir::from_json(&ir.to_json().unwrap())
            .unwrap_err()
            .to_string()
    };
    assert!(load(|stages| stages.truncate(2)).contains("a stage is missing"));
    let spin = |stages: &mut Vec<Stage>| {
        stages[0] = Stage::Answer {
            to: Side::Component,
            message: MessageId(0),
            next: StateId(0),
        };
    };
    assert!(load(spin).contains("acts for ever"));
}
