use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::verify::{Limits, Outcome, Property};
use sessc_compiler::{Checked, Compiler};

use crate::guards::support::shown;

pub const PLUGINS: &str = "use concurrency, refinements, responses, timing;\n";

/// A protocol between A, B and perhaps C and D, with one property `R`.
pub fn global(body: &str, property: &str) -> String {
    let roles = ["A", "B", "C", "D"]
        .into_iter()
        .filter(|role| body.contains(&format!(" {role}")));
    let roles = Vec::from_iter(roles.map(|role| format!("role {role}"))).join(", ");
    format!(
        "{PLUGINS}global protocol P({roles}) {{\n  {}\n}}\nresponse R in P{property};\n",
        body.trim()
    )
}

/// The local protocols of a system `P`, and then its properties.
pub fn system(roles: &[(&str, &str)], properties: &str) -> String {
    let local = |(role, body): &(&str, &str)| {
        format!(
            "local protocol P at {role}(role A, role B, role C, role D) {{\n  {}\n}}\n",
            body.trim()
        )
    };
    format!(
        "{PLUGINS}{}{properties}\n",
        String::from_iter(roles.iter().map(local))
    )
}

pub fn checked(text: &str) -> Checked {
    let loader = sessc_compiler::source::MemoryLoader::default().with("p.scr", text);
    Compiler::new()
        .check("p.scr".as_ref(), None, &loader)
        .unwrap()
}

#[track_caller]
pub fn properties(checked: &Checked) -> Vec<Property> {
    assert!(!checked.has_errors(), "{}", shown(checked));
    let verified = Compiler::new().verify(checked, Limits::default());
    verified.into_iter().flat_map(|it| it.properties).collect()
}

/// The last property's verdict, with its assumptions, its code and last step, or its limit.
#[track_caller]
pub fn verdict(text: &str) -> String {
    match properties(&checked(text)).pop().unwrap().outcome {
        Outcome::Proved { assumptions, .. } if assumptions.is_empty() => "proved.".to_owned(),
        Outcome::Proved { assumptions, .. } => format!("proved if {}.", assumptions.join("; ")),
        Outcome::Refuted { error, .. } => {
            format!("{}: {}", error.code.id, error.run.last().unwrap())
        }
        Outcome::Unknown { limit } => format!("unknown: {limit}"),
    }
}

/// That the verdict starts with `wanted`.
#[track_caller]
pub fn expect(text: &str, wanted: &str) {
    let found = verdict(text);
    assert!(
        found.starts_with(wanted),
        "{text}\nwanted: {wanted}\n found: {found}"
    );
}

/// All that `check` and `verify` find wrong.
pub fn reported(text: &str) -> String {
    let checked = checked(text);
    let verified = Compiler::new().verify(&checked, Limits::default());
    let all = checked
        .diagnostics
        .iter()
        .chain(verified.iter().flat_map(|it| &it.diagnostics));
    let errors = all.filter(|it| it.is_error());
    Vec::from_iter(errors.map(|it| render(it, &checked.sources, Colour::Plain))).join("\n")
}
