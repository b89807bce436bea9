//! `many`, `par` and `anytime` as monitors run them, alone and with the other plugins.

use super::support::{accepted, check, errors, monitor, play, protocol};

#[track_caller]
fn plays(body: &str, roles: &[&str], steps: &str, fates: &str) {
    for role in roles {
        assert_eq!(
            play(&monitor(&protocol(body), role), steps),
            fates,
            "at {role}"
        );
    }
}

const BOTH: &[&str] = &["A", "B"];
const UPLOAD: &str =
    "open() from A to B; opened() from B to A; many { put() from A to B; stored() from B to A; }";

#[test]
fn runs_overlap_and_may_finish_after_the_protocol_has_moved_on() {
    let body = format!("{UPLOAD} close() from A to B;");
    plays(
        &body,
        BOTH,
        "put open opened put put stored close put stored stored",
        "order ok ok ok ok ok ok order ok order",
    );
}

#[test]
fn after_runs_waits_for_them() {
    let body = format!("{UPLOAD} close() from A to B after runs;");
    plays(
        &body,
        &["A"],
        "open opened put close stored close",
        "ok ok ok order ok ok",
    );
    plays(
        &body,
        &["B"],
        "open opened put close stored",
        "ok ok ok held ok+",
    );
}

#[test]
fn a_third_role_may_hear_of_a_run_after_the_end() {
    let body = "many { job() from A to B; log() from B to C; } done() from A to B, C;";
    plays(body, &["C"], "log done log", "ok ok ok");
}

#[test]
fn a_run_may_start_until_the_starter_itself_has_said_otherwise() {
    let body =
        "many { job() from A to B; } done() from A to C; note() from C to B; bye() from A to B;";
    plays(body, &["B"], "job note job bye job", "ok ok ok ok order");
}

#[test]
fn a_run_that_overtakes_the_message_before_its_block_is_held() {
    plays(
        "ready() from C to B; many { job() from A to B; }",
        &["B"],
        "job ready job",
        "held ok+ ok",
    );
}

#[test]
fn branches_interleave_and_what_follows_waits_for_all() {
    let body = "par { a() from A to B; b() from B to A; } and { c() from A to B; d() from B to A; } end() from A to B;";
    plays(body, BOTH, "c a b d end", "ok ok ok ok ok");
    plays(
        body,
        &["A"],
        "a a b end c d end",
        "ok order ok order ok ok ok",
    );
}

#[test]
fn what_follows_a_par_may_overtake_its_branches() {
    plays(
        "par { a() from A to C; } and { x() from A to B; } b() from B to C;",
        &["C"],
        "b a",
        "held ok+",
    );
}

#[test]
fn anytime_runs_start_before_during_and_after_the_session() {
    let body = "anytime { ping() from A to B; pong() from B to A; } ask() from A to B; answer() from B to A;";
    plays(
        body,
        BOTH,
        "ping ask pong answer ping pong pong",
        "ok ok ok ok ok ok order",
    );
}

#[test]
fn each_run_has_its_own_values_and_sees_earlier_ones() {
    let body = "cap(max: int) from A to B;
        many { ask(n: int) from A to B where n <= max; echo(m: int) from B to A where m == n; }
        end() from A to B;";
    plays(
        body,
        BOTH,
        "cap:5 ask:1 ask:2 ask:6 end echo:3 echo:2 echo:2 echo:1",
        "ok ok ok refinement ok refinement ok refinement ok",
    );
}

#[test]
fn runs_share_variables() {
    let body = "var sum: int = 0;
        many { add(n: int) from A to B where sum + n <= 10 set sum = sum + n; added() from B to A; }
        end(total: int) from A to B where total == sum;";
    plays(
        body,
        BOTH,
        "add:4 add:5 added add:2 added end:4 end:9",
        "ok ok ok refinement ok refinement ok",
    );
}

#[test]
fn each_run_has_its_own_deadline() {
    let body = "many { ask(n: int) from A to B; echo(m: int) from B to A within 5s where m == n; }";
    plays(
        body,
        &["B"],
        "ask:1@0 ask:2@4 echo:2@8 ask:3@20 echo:3@24",
        "ok ok ok ok ok",
    );
    plays(
        body,
        &["B"],
        "ask:1@0 ask:2@4 echo:1@8 echo:2@8",
        "ok ok timing ok",
    );
}

#[test]
fn a_branch_keeps_a_value_that_another_has_finished_with() {
    let body = "cap(max: int) from A to B;
        par { a(n: int) from A to B where n <= max; } and { b(m: int) from A to B where m <= max; }
        c(k: int) from A to B where k == n + m && k <= max;";
    plays(
        body,
        BOTH,
        "cap:5 b:2 a:6 a:3 c:4 c:5",
        "ok ok refinement ok refinement ok",
    );
}

#[test]
fn blocks_nest() {
    let body = "many { open() from A to B; many { put() from A to B; } close() from A to B; closed() from B to A; }";
    plays(
        body,
        BOTH,
        "put open put put close put closed",
        "order ok ok ok ok order ok",
    );
}

#[test]
fn messages_may_be_shared_with_what_cannot_happen_at_once() {
    let run = "put() from A to B; ok() from B to A;";
    accepted(&protocol(&format!(
        "{run} many {{ {run} }} end() from A to B;"
    )));
    accepted(&protocol(&format!(
        "choice at A {{ x() from A to B; many {{ {run} }} }} or {{ y() from A to B; many {{ {run} }} }}"
    )));
    let looped = format!("rec X {{ {run} many {{ {run} }} again() from A to B; continue X; }}");
    assert_eq!(errors(&check(&protocol(&looped))), ["E0403"]);
}

#[test]
fn answers_gathered_in_one_order_cannot_block_each_other() {
    let gather = "ask() from A to B, C, D; b() from B to A; c() from C to A; d() from D to A;";
    let file = |body: &str| {
        format!(
            "use concurrency; protocol P(role A, role B, role C, role D) {{ many {{ {body} }} }}"
        )
    };
    accepted(&file(gather));
    let again = "more() from A to B, C, D; d2() from D to A; c2() from C to A; b2() from B to A;";
    assert_eq!(
        errors(&check(&file(&format!("{gather} {again}")))),
        ["E0405"]
    );
}
