//! How the time to check a protocol and project every role grows with its size.
//!
//! Run with `cargo bench -p sessc-compiler --bench scaling`.
//! It fails if a case takes a second at its stated size.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Compiler, views};

const ROUNDS: usize = 5;

/// A name, the stated size, and the text at any size.
type Case = (&'static str, usize, fn(usize) -> String);

const CASES: [Case; 6] = [
    ("roles in a ring", 3_000, ring),
    ("messages in sequence", 30_000, sequence),
    ("choices in sequence", 1_000, choices),
    ("choices chained by `do`", 200, calls),
    ("branches of a loop", 3_000, branches),
    ("roles in a full mesh", 80, mesh),
];

fn repeat(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn protocol(roles: usize, body: &str) -> String {
    let roles = repeat(roles, |role| format!("role R{role}, "));
    format!("global protocol P({roles}) {{\n{body}}}\n")
}

fn ring(roles: usize) -> String {
    let round = |label: &str| {
        repeat(roles, |n| {
            format!("{label}() from R{n} to R{};\n", (n + 1) % roles)
        })
    };
    let (go, stop) = (round("go"), round("stop"));
    protocol(
        roles,
        &format!("rec X {{ choice at R0 {{ {go} continue X; }} or {{ {stop} }} }}"),
    )
}

/// R2 stands by until the end.
fn sequence(messages: usize) -> String {
    let body = repeat(messages, |n| {
        format!("m{n}(x: int) from R{} to R{};\n", n % 2, (n + 1) % 2)
    });
    protocol(3, &(body + "done() from R0 to R2;\n"))
}

fn choice(n: usize, then: &str) -> String {
    let branch =
        |label| format!("{{ {label}{n}() from R0 to R1; {label}() from R1 to R2; {then} }}");
    format!("choice at R0 {} or {}\n", branch("yes"), branch("no"))
}

fn choices(count: usize) -> String {
    protocol(
        4,
        &(repeat(count, |n| choice(n, "")) + "done() from R0 to R3;\n"),
    )
}

fn calls(count: usize) -> String {
    let aux =
        |n, body| format!("aux global protocol Q{n}(role R0, role R1, role R2) {{ {body} }}\n");
    let chain = repeat(count, |n| {
        aux(n, choice(n, &format!("do Q{}(R0, R1, R2);", n + 1)))
    });
    protocol(3, "do Q0(R0, R1, R2);") + &chain + &aux(count, String::new())
}

fn branches(count: usize) -> String {
    let branch = |n| {
        format!(
            "{{ ask{n}() from R0 to R1; log{n}() from R1 to R2; ok{n}() from R1 to R0; continue X; }} or\n"
        )
    };
    let last = "{ quit() from R0 to R1; quit() from R1 to R2; }";
    protocol(
        3,
        &format!("rec X {{ choice at R0 {} {last} }}", repeat(count, branch)),
    )
}

fn mesh(roles: usize) -> String {
    let pairs = (0..roles).flat_map(|from| (0..roles).map(move |to| (from, to)));
    let messages = pairs
        .filter(|(from, to)| from != to)
        .map(|(from, to)| format!("m() from R{from} to R{to};\n"));
    protocol(roles, &messages.collect::<String>())
}

fn median_time(source: &str) -> Result<Duration, Box<dyn Error>> {
    let files = MemoryLoader::default().with("bench.scr", source);
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let checked = Compiler::new().check(Path::new("bench.scr"), None, &files)?;
        let protocol = checked.protocol()?;
        for (role, _) in protocol.roles() {
            black_box(views::json(protocol, role));
        }
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[ROUNDS / 2])
}

fn main() -> Result<(), Box<dyn Error>> {
    println!(
        "{:<26}{:>8}{:>10}{:>10}{:>12}",
        "case", "size", "messages", "ms", "µs/message"
    );
    for (name, stated, text) in CASES {
        for size in [stated / 2, stated, 2 * stated, 4 * stated] {
            let source = text(size);
            let (messages, time) = (source.matches(" from ").count(), median_time(&source)?);
            let millis = time.as_secs_f64() * 1e3;
            println!(
                "{name:<26}{size:>8}{messages:>10}{millis:>10.1}{:>12.1}",
                millis * 1e3 / messages as f64
            );
            if size == stated && time >= Duration::from_secs(1) {
                return Err(format!("{size} {name} took a second or more").into());
            }
        }
    }
    Ok(())
}
