//! Whether a local protocol does what it says that it `implements`.
//!
//! It may send less, accept more, and act early. [`walk`] decides that for the two machines alone.
//! That is enough where every role talks to one peer at a time. Elsewhere an early message can win
//! a race that the protocol had ruled out, so the whole system is verified again.

mod faults;
mod part;
mod rest;
mod walk;

use self::part::Part;
use self::walk::Liberty;
use crate::components::Setting;
use crate::diagnostic::Diagnostic;
use crate::local::{self, LocalProtocol};
use crate::resolve::DefinitionId;
use crate::syntax::tree::QualifiedName;
use crate::verify::{Limits, Verdict, Verification, verify};

crate::codes! {
    NOT_ALLOWED = "E1101", "an implementation sends what is not allowed",
"What it implements has no such message here, or has it with other fields. A send may come early,
before receives and before sends to other peers, if it is due on every branch that the peers can
choose meanwhile. Sends to one peer keep their order.";

    NOT_ACCEPTED = "E1102", "an implementation does not accept a message",
"Peers may send whatever the implemented protocol receives, so the implementation needs a branch for
each such message, and may ask only for fields that it has. It may accept more.";

    LEFT_UNDONE = "E1103", "an implementation stops or waits where it must not",
"It ends or waits while a peer waits for its message, or it waits for a message that need not come,
or it puts a step off for ever. A receive may come early only before receives from other peers: the
message might be the answer to a send that it passed.";

    UNSAFE_HERE = "E1104", "a change of order is not safe in this system",
"The implementation acts early or accepts more, which is harmless where each role talks to one peer
at a time. Here a role waits for several peers and learns the branch from who speaks first, and the
run that is shown misleads it. Keep the protocol's order, or declare a `component`, whose proxy
restores it.";

    UNDECIDED = "E1105", "it is unknown whether an implementation complies",
"An implementation may be at most 32 steps ahead of what it implements, and the comparison has a
fixed budget of work. Where the whole system must be verified again, the limits of `sessc verify`
apply too, and the system must be safe to begin with. Guards are left out, so they may not decide
whether a role sends or waits.";

    NOTHING_TO_IMPLEMENT = "E1106", "there is nothing of this name to implement",
"`implements P` names a global protocol that has the local protocol's role, or else another local
protocol at that role. One of another file needs an `import`, and its module's name before its own.";

    CLAUSES_NOT_COMPARED = "N1101", "guards and deadlines are not compared",
"Compliance covers the order of messages and their fields. The role's proxy checks its guards and
deadlines at run time.";
}

/// A local protocol, and the definition that it says it implements.
struct Claim<'s> {
    own: LocalProtocol,
    written: &'s QualifiedName,
    target: DefinitionId,
}

/// Checks every claim, or those about the protocol that is `wanted`.
pub(crate) fn check(setting: &Setting<'_>, wanted: Option<&str>, report: &mut Vec<Diagnostic>) {
    let names = setting.names;
    let mut claims = Vec::new();
    for (id, definition) in names.definitions.iter().enumerate() {
        let Some(written) = &definition.syntax.implements else {
            continue;
        };
        if wanted.is_some_and(|wanted| wanted != written.last.text) {
            continue;
        }
        match names.implemented(written, id) {
            Ok(Some(target)) => {
                let own = by_labels(setting, id, written, report);
                claims.extend(own.map(|own| Claim {
                    own,
                    written,
                    target,
                }));
            }
            Ok(None) => {}
            Err(error) => report.push(error),
        }
    }
    for claim in &claims {
        if let Some(system) = system_of(setting, claim, report) {
            report.extend(judge(claim, &system, &claims));
        }
    }
}

/// A local protocol's machine, with its clauses left out.
fn by_labels(
    setting: &Setting<'_>,
    id: DefinitionId,
    claim: &QualifiedName,
    report: &mut Vec<Diagnostic>,
) -> Option<LocalProtocol> {
    let mut errors = Vec::new();
    let built = local::build(
        setting.names,
        setting.names.definitions[id].syntax,
        &mut errors,
    );
    errors.retain(|error| !report.contains(error));
    report.extend(errors.into_iter().map(|error| {
        match error.code == local::MIXED {
            true => Diagnostic::new(
                UNDECIDED,
                claim.span(),
                "this cannot be compared without its guards",
            )
            .related(
                error.primary.span,
                format!("without them, {}", error.message),
            ),
            false => error,
        }
    }));
    built
}

/// Every role's part in the protocol that is implemented.
fn system_of(
    setting: &Setting<'_>,
    claim: &Claim<'_>,
    report: &mut Vec<Diagnostic>,
) -> Option<Vec<LocalProtocol>> {
    let (names, target) = (setting.names, claim.target);
    if names.definitions[target].syntax.at.is_some() {
        let parts = names.namesakes(target).into_iter();
        let built = parts.map(|id| by_labels(setting, id, claim.written, report));
        return built.collect();
    }
    let protocol = (setting.protocol)(target, report)?;
    let roles = protocol.graph.role_ids();
    Some(Vec::from_iter(
        roles.map(|role| LocalProtocol::projected(&protocol, role)),
    ))
}

fn judge(claim: &Claim<'_>, system: &[LocalProtocol], all: &[Claim<'_>]) -> Vec<Diagnostic> {
    let role = claim.own.role_name();
    let Some(model) = system.iter().find(|it| it.role_name() == role) else {
        return Vec::new();
    };
    let (own, model) = (Part::new(&claim.own), Part::new(model));
    let liberty = match walk::compare(&own, &model, claim.written.span()) {
        Ok(liberty) => liberty,
        Err(faults) => return faults,
    };
    let can_race = |local: &LocalProtocol| !Part::new(local).is_directed();
    // The roles of one system are deployed together, so they must also be safe together.
    let together: Vec<_> = (all.iter())
        .filter(|it| it.own.name.text == claim.own.name.text)
        .filter(|it| it.written.last.text == claim.written.last.text)
        .map(|it| &it.own)
        .collect();
    let fault = liberty
        .filter(|_| system.iter().chain(together.clone()).any(can_race))
        .and_then(|liberty| {
            let alone = recheck(claim, &liberty, system, &[&claim.own]);
            alone.or_else(|| {
                let together = Some(&together).filter(|all| all.len() > 1)?;
                recheck(claim, &liberty, system, together)
            })
        });
    let note = || {
        let clause = model.first_clause().or(own.first_clause())?;
        let message = "the order and the fields comply; guards and deadlines are not compared";
        let note = Diagnostic::new(CLAUSES_NOT_COMPARED, claim.written.span(), message);
        Some(note.related(clause, "such as this"))
    };
    fault.or_else(note).into_iter().collect()
}

/// Verifies `system` with `replacements` in the places of their roles.
fn verify_with(system: &[LocalProtocol], replacements: &[&LocalProtocol]) -> Option<Verification> {
    let parts = system.iter().map(|part| {
        let mut fitting = replacements.iter().copied();
        let chosen = fitting.find(|it| it.role_name() == part.role_name());
        LocalProtocol {
            name: part.name.clone(),
            ..chosen.unwrap_or(part).without_clauses()
        }
    });
    verify(&Vec::from_iter(parts), Limits::default()).pop()
}

fn recheck(
    claim: &Claim<'_>,
    liberty: &Liberty,
    system: &[LocalProtocol],
    replacements: &[&LocalProtocol],
) -> Option<Diagnostic> {
    let result = verify_with(system, replacements)?;
    let cause = (result.diagnostics.first()).filter(|_| result.verdict != Some(Verdict::Safe))?;
    let (name, target, what) = (&claim.own.name, claim.written, &liberty.what);
    let was_unsafe =
        || verify_with(system, &[]).is_some_and(|it| it.verdict == Some(Verdict::Unsafe));
    let (code, verdict) = match result.verdict {
        Some(Verdict::Unsafe) if !was_unsafe() => (UNSAFE_HERE, "is not safe in"),
        Some(Verdict::Unsafe) => (UNDECIDED, "cannot be judged amid the faults of"),
        _ => (UNDECIDED, "could not be shown to be safe in"),
    };
    let message = format!("{name} {what}, which {verdict} {target}");
    let error = Diagnostic::new(code, liberty.own, message)
        .related(liberty.model, format!("{target} has this here"))
        .related(cause.primary.span, &cause.message);
    Some(error.run(cause.run.clone()))
}
