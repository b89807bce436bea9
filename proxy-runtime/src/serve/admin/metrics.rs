//! The counters, in Prometheus's text format. No label takes its value from traffic.

use std::fmt::Write;

use sessc_ir::session::Limit;

use super::Subject;
use crate::sessions::Counters;
use crate::sessions::history::Counts;
use crate::transports::Event;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn text(subject: &Subject) -> String {
    let ir = &subject.ir;
    let role = ir.monitor.role_name(ir.monitor.role);
    let mut out = Families {
        own: format!("protocol={},role={}", quoted(&ir.protocol), quoted(role)),
        text: String::new(),
    };
    sessions(&mut out, &subject.engine.counters());
    if let Some(counts) = subject.engine.history(|history| history.counts.clone()) {
        labels(&mut out, &counts);
    }
    for event in Event::ALL {
        let (name, help) = event.describe();
        let routes = subject.routes.iter();
        let routes = routes.map(|route| (route.callee.as_str(), &route.counters));
        let ports = subject
            .ports
            .iter()
            .map(|(name, counters)| (*name, counters));
        // Probes and scrapes are no part of the traffic.
        let ports = ports.filter(|_| !event.is_traffic());
        let series = (routes.chain(ports)).map(|(name, counters)| ([name], counters.get(event)));
        out.by(name, help, ["callee"], series);
    }
    out.one(
        "buffered_bytes",
        "Memory that counts against --max-buffered.",
        subject.budget.used() as u64,
    );
    let version = [([env!("CARGO_PKG_VERSION")], 1)];
    out.by("build_info", "Always 1.", ["version"], version);
    out.text
}

fn labels(out: &mut Families, counts: &Counts) {
    let monitor = &counts.edition.ir.monitor;
    let each = monitor.messages.iter().zip(&counts.verdicts);
    let verdicts = each.flat_map(|(message, seen)| {
        let [from, to] = [message.from, message.to].map(|role| monitor.role_name(role));
        [
            ("passed", seen.passed),
            ("unchecked", seen.unchecked),
            ("refused", seen.refused),
        ]
        .map(|(verdict, count)| ([&*message.label, from, to, verdict], count))
    });
    out.by(
        "verdicts_total",
        "Each message of the current protocol, by verdict.",
        ["label", "from", "to", "verdict"],
        verdicts,
    );
    out.by(
        "blame_total",
        "Violations by the role to blame and the label.",
        ["blame", "label"],
        (counts.blame.iter()).map(|((blame, label), count)| ([&**blame, label], *count)),
    );
}

fn sessions(out: &mut Families, seen: &Counters) {
    out.by(
        "messages_total",
        "Messages by verdict.",
        ["verdict"],
        [
            (["passed"], seen.passed),
            (["unchecked"], seen.unchecked),
            (["refused"], seen.refused),
        ],
    );
    out.one(
        "held_messages_total",
        "Messages that waited for their turn.",
        seen.held,
    );
    out.by(
        "violations_total",
        "Violations by kind.",
        ["kind"],
        [
            (["order"], seen.order_violations),
            (["refinement"], seen.refinement_violations),
            (["timing"], seen.timing_violations),
            (["payload"], seen.payload_violations),
        ],
    );
    out.by(
        "limits_total",
        "Messages refused at a limit on sessions.",
        ["limit"],
        Limit::NAMES.map(|name| ([name], seen.limits.get(name).copied().unwrap_or(0))),
    );
    out.one(
        "sessions",
        "Sessions in memory, ended ones included.",
        seen.sessions,
    );
    out.one(
        "older_sessions",
        "Sessions under another version of the protocol than the current one.",
        seen.older_sessions,
    );
    out.by(
        "reloads_total",
        "Reloads by outcome.",
        ["outcome"],
        [(["done"], seen.reloads), (["failed"], seen.failed_reloads)],
    );
    out.one(
        "open_sessions",
        "Sessions that are followed, and have not ended.",
        seen.open_sessions,
    );
    out.one(
        "denied_total",
        "Messages and streams from a certificate that may not send them.",
        seen.denied,
    );
    out.one(
        "incomplete_sessions_total",
        "Sessions that were left unfinished.",
        seen.incomplete,
    );
    out.one(
        "store_errors_total",
        "Failed writes to the session store.",
        seen.store_errors,
    );
    out.one(
        "lost_records_total",
        "Records that their reader was too slow for.",
        seen.lost_records,
    );
}

/// A name that ends in `_total` is that of a counter, and any other that of a gauge.
struct Families {
    /// The labels of every series.
    own: String,
    text: String,
}

impl Families {
    fn one(&mut self, name: &str, help: &str, value: u64) {
        self.by(name, help, [], [([], value)]);
    }

    fn by<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([&'a str; N], u64)>,
    ) {
        let Families { own, text } = self;
        let is_counter = name.ends_with("_total");
        let kind = if is_counter { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP sessc_{name} {help}");
        let _ = writeln!(text, "# TYPE sessc_{name} {kind}");
        for (values, count) in series {
            let pairs = labels.iter().zip(values);
            let pairs = pairs.map(|(label, value)| format!(",{label}={}", quoted(value)));
            let pairs: String = pairs.collect();
            let _ = writeln!(text, "sessc_{name}{{{own}{pairs}}} {count}");
        }
    }
}

fn quoted(value: &str) -> String {
    let escaped = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("\"{escaped}\"")
}
