//! One self-contained HTML page about a protocol.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;
use serde_json::json;
use sessc_ir::monitor::Monitor;
use sessc_templates::doc::PAGE;

use crate::diagnostic::list;
use crate::diagram::{DiagramError, MachineDiagram, sequence_svg};
use crate::source::SourceMap;
use crate::syntax::tree::{File, ItemKind};
use crate::{Checked, Protocol};

#[derive(Serialize)]
struct Sequence<'a> {
    name: &'a str,
    paragraphs: Vec<String>,
    svg: String,
}

#[derive(Serialize)]
struct Machine<'a> {
    role: &'a str,
    svg: Option<String>,
    /// Why there is no picture.
    excuse: Option<String>,
}

/// One guard or time bound of one message. The order of the fields is that of the table.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Check<'a> {
    file: &'a str,
    line: usize,
    label: &'a str,
    from: &'a str,
    to: &'a str,
    text: &'a str,
}

/// `monitors` has one for each role of `protocol`.
pub fn page(
    checked: &Checked,
    protocol: &Protocol,
    monitors: &[Monitor],
) -> Result<String, DiagramError> {
    let machines = monitors
        .iter()
        .map(machine)
        .collect::<Result<Vec<_>, _>>()?;
    let checks = checks(monitors).into_iter();
    let checks =
        checks.map(|(check, roles)| json!({ "check": check, "checkers": list(roles, "and") }));
    Ok(PAGE.render(&json!({
        "name": protocol.name.text,
        "source": checked.sources.location(protocol.name.span),
        "sequences": sequences(checked, protocol)?,
        "checks": checks.collect::<Vec<_>>(),
        "machines": machines,
    }))?)
}

/// The protocol's own, and then those of the protocols that it calls.
fn sequences<'a>(
    checked: &'a Checked,
    protocol: &'a Protocol,
) -> Result<Vec<Sequence<'a>>, DiagramError> {
    let mut declared = BTreeMap::new();
    for file in &checked.files {
        for item in &file.items {
            if let ItemKind::Protocol(syntax) = &item.kind {
                declared.insert(
                    (file.id, syntax.name.text.as_str()),
                    (file, item.span.start, syntax),
                );
            }
        }
    }
    let mut shown = HashSet::new();
    (protocol.graph.scopes.iter())
        .map(|scope| (scope.file, scope.protocol.as_str()))
        .filter(|key| shown.insert(*key))
        .filter_map(|key| declared.get(&key))
        .map(|&(file, start, syntax)| {
            Ok(Sequence {
                name: &syntax.name.text,
                paragraphs: comment_above(file, start, &checked.sources),
                svg: sequence_svg(syntax, &checked.sources)?,
            })
        })
        .collect()
}

/// The paragraphs of the comments on the lines right above offset `start`.
pub(crate) fn comment_above(file: &File, start: u32, sources: &SourceMap) -> Vec<String> {
    let source = sources.file(file.id);
    let earlier = &file.comments[..file
        .comments
        .partition_point(|comment| comment.end <= start)];
    let mut next = start;
    let adjacent = earlier.iter().rev().take_while(|comment| {
        let gap = &source.text[comment.end as usize..next as usize];
        let before =
            &source.text[source.line_start(source.line(comment.start))..comment.start as usize];
        next = comment.start;
        gap.trim().is_empty() && gap.matches('\n').count() < 2 && before.trim().is_empty()
    });
    let comments: Vec<&str> = adjacent.map(|&comment| sources.text(comment)).collect();
    let lines: Vec<&str> = comments
        .into_iter()
        .rev()
        .flat_map(without_markers)
        .collect();
    let paragraphs = lines
        .split(|line| line.is_empty())
        .map(|lines| lines.join(" "));
    paragraphs.filter(|text| !text.is_empty()).collect()
}

fn without_markers(comment: &str) -> impl Iterator<Item = &str> {
    let body = match comment.strip_prefix("(*)").or(comment.strip_prefix("//")) {
        Some(line) => line.trim_start_matches('/'),
        None => &comment[2..comment.len() - 2],
    };
    body.split('\n')
        .map(|line| line.trim().trim_start_matches('*').trim_start())
}

fn machine(monitor: &Monitor) -> Result<Machine<'_>, DiagramError> {
    let (svg, excuse) = match MachineDiagram::new(monitor).svg() {
        Err(large @ DiagramError::TooLarge) => (None, Some(large.to_string())),
        drawn => (Some(drawn?), None),
    };
    let role = monitor.role_name(monitor.role);
    Ok(Machine { role, svg, excuse })
}

/// Each check, with the roles whose monitors make it.
fn checks(monitors: &[Monitor]) -> BTreeMap<Check<'_>, BTreeSet<&str>> {
    let mut checks: BTreeMap<Check, BTreeSet<&str>> = BTreeMap::new();
    for monitor in monitors {
        for edge in monitor.states.iter().flat_map(|state| &state.edges) {
            let Some(message) = monitor.message(edge.message) else {
                continue;
            };
            for clause in edge.clauses() {
                let (file, line) = clause.source.rsplit_once(':').unwrap_or_default();
                let check = Check {
                    file,
                    line: line.parse().unwrap_or_default(),
                    label: &message.label,
                    from: monitor.role_name(message.from),
                    to: monitor.role_name(message.to),
                    text: &clause.text,
                };
                checks
                    .entry(check)
                    .or_default()
                    .insert(monitor.role_name(monitor.role));
            }
        }
    }
    checks
}
