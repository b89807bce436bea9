//! Whether a local protocol does what it says that it `implements`.
//!
//! It may send less, accept more, and act early. [`walk`] decides that for the two machines alone.
//! That is enough where every role talks to one peer at a time. Elsewhere an early message can win
//! a race that the protocol had ruled out, so the whole system is verified again.

mod faults;
mod guards;
mod part;
mod rest;
mod walk;

use std::borrow::Cow;

use self::guards::Cases;
use self::part::Part;
use self::walk::Liberty;
use crate::components::Setting;
use crate::diagnostic::Diagnostic;
use crate::local::{self, LocalProtocol, Lower};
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
each such message, may ask only for fields that it has, and may have no guard that shuts some out.
It may accept more.";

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
apply too, and the system must be safe to begin with. A guard on a receive must be
shown to let in all that may come. Where the implemented protocol's guards decide whether a role
sends or waits, the implementation must have the same ones.";

    NOTHING_TO_IMPLEMENT = "E1106", "there is nothing of this name to implement",
"`implements P` names a global protocol that has the local protocol's role, or else another local
protocol at that role. One of another file needs an `import`, and its module's name before its own.";

    CLAUSES_NOT_COMPARED = "N1101", "an implementation may break guards and deadlines",
"Compliance covers the order of messages and their fields. It does not show that what is sent meets
the guards and deadlines of the implemented protocol. Only a proxy or an adapter for the role checks
those, at run time.";
}

/// A local protocol, and the definition that it says it implements.
struct Claim<'s> {
    own: LocalProtocol,
    written: &'s QualifiedName,
    target: DefinitionId,
}

/// Checks every claim, or those about the protocol that is `wanted`.
pub(crate) fn check(
    setting: &Setting<'_>,
    lower: Lower<'_>,
    wanted: Option<&str>,
    report: &mut Vec<Diagnostic>,
) {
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
                let own = built(setting, lower, id, report);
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
        if let Some(system) = system_of(setting, lower, claim, report) {
            report.extend(judge(claim, &system, &claims));
        }
    }
}

fn built(
    setting: &Setting<'_>,
    lower: Lower<'_>,
    id: DefinitionId,
    report: &mut Vec<Diagnostic>,
) -> Option<LocalProtocol> {
    let (names, mut errors) = (setting.names, Vec::new());
    let built = local::build_with(names, names.definitions[id].syntax, lower, &mut errors);
    errors.retain(|error| !report.contains(error));
    report.extend(errors);
    built
}

/// Every role's part in the protocol that is implemented.
fn system_of(
    setting: &Setting<'_>,
    lower: Lower<'_>,
    claim: &Claim<'_>,
    report: &mut Vec<Diagnostic>,
) -> Option<Vec<LocalProtocol>> {
    let (names, target) = (setting.names, claim.target);
    if names.definitions[target].syntax.at.is_some() {
        let parts = names.namesakes(target).into_iter();
        return parts.map(|id| built(setting, lower, id, report)).collect();
    }
    let protocol = (setting.protocol)(target, report)?;
    let parts = protocol.graph.role_ids().map(|role| LocalProtocol {
        lowering: protocol.lowering.clone(),
        ..LocalProtocol::projected(&protocol, role)
    });
    Some(parts.collect())
}

/// The model with only the branches kept apart that the implementation keeps apart too.
fn by_cases<'m>(
    model: &'m LocalProtocol,
    cases: &Cases<'_>,
    claim: &Claim<'_>,
) -> Result<Cow<'m, LocalProtocol>, Vec<Diagnostic>> {
    if cases.is_empty() && guards::split(model).is_empty() {
        return Ok(Cow::Borrowed(model));
    }
    let undecided = |cause: Diagnostic| {
        let message = format!("{} has guards that {} lacks", model.name, claim.own.name);
        let effect = format!("without them, {}", cause.message);
        match cause.code == local::MIXED {
            true => Diagnostic::new(UNDECIDED, claim.written.span(), message)
                .related(cause.primary.span, effect),
            false => cause,
        }
    };
    let split = model.split_by(|edge| cases.of(model, edge));
    (split.map(Cow::Owned)).map_err(|errors| errors.into_iter().map(undecided).collect())
}

fn judge(claim: &Claim<'_>, system: &[LocalProtocol], all: &[Claim<'_>]) -> Vec<Diagnostic> {
    let role = claim.own.role_name();
    let Some(model) = system.iter().find(|it| it.role_name() == role) else {
        return Vec::new();
    };
    let cases = Cases::new(&claim.own, model);
    let model = match by_cases(model, &cases, claim) {
        Ok(model) => model,
        Err(errors) => return errors,
    };
    let (own, model) = (Part::new(&claim.own, &cases), Part::new(&model, &cases));
    let liberty = match walk::compare(&own, &model, claim.written.span()) {
        Ok(liberty) => liberty,
        Err(faults) => return faults,
    };
    let can_race = |local: &LocalProtocol| !Part::new(local, &Cases::default()).is_directed();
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
        let message = format!(
            "it is not checked that {} keeps to guards and deadlines",
            claim.own.name
        );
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
        // The run may be one that its guards rule out.
        _ if !guards::split(&claim.own).is_empty() => {
            (UNDECIDED, "could not be shown to be safe in")
        }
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
