//! Decides what a component's proxy must do: nothing, translate, or follow a plan as well.

use std::collections::HashSet;

use sessc_ir::mediator::{self, Acknowledgement, Mediator, Side, Stage, Translation};
use sessc_ir::monitor::{Carriage, Message, RoleId};

use super::codes::{CONTRADICTION, NO_EFFECT, NOTHING_STARTS, UNKNOWN_NAME};
use super::party::{Awaits, Parties, Sided};
use super::permissions::Permissions;
use super::syntax::Declaration;
use super::synthesis::{Solution, synthesise};
use super::translations::{self, Records, Translations};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;
use crate::wires::Wiring;

pub(super) struct Mediation {
    /// Absent where the proxy is transparent.
    pub component: Option<mediator::Component>,
    /// The network sees the component's own values, in its own order and time.
    pub is_faithful: bool,
}

pub(super) fn mediate(
    declaration: &Declaration,
    parties: &mut Parties<'_>,
    wiring: &Wiring,
    records: Records<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Mediation, Vec<Diagnostic>> {
    let mut translations = translations::build(declaration, parties, records)?;
    // A wire checks its keys against the secrets, and may find more of them.
    translations.spread_secrets(parties);
    let speaks_links = put_on_wires(declaration, parties, wiring)?;
    translations.spread_secrets(parties);
    let permissions = Permissions::new(declaration, parties)?;

    let is_in_step = translations.needs.is_empty() && parties.are_in_step();
    let is_transparent = is_in_step && speaks_links && !translations.change_values;
    if !is_transparent && !translations.opaque.is_empty() {
        return Err(translations.opaque);
    }
    let direct: Option<Vec<_>> = (translations.all.iter())
        .map(|it| acknowledgement(parties, it).filter(|_| is_in_step))
        .collect();
    let solution = match direct {
        _ if is_transparent => None,
        Some(acknowledgements) if is_in_step => {
            for (translation, acknowledgement) in translations.all.iter_mut().zip(acknowledgements)
            {
                translation.acknowledgement = acknowledgement;
            }
            None
        }
        _ => Some(synthesise(parties, &translations, &permissions).map_err(|error| vec![error])?),
    };
    warnings.extend(unused(
        parties,
        &translations,
        &permissions,
        solution.as_ref(),
    ));
    warnings.extend(solution.as_ref().and_then(|it| never_started(parties, it)));
    if solution.is_none() {
        translations.all.retain(|it| it.source.is_some());
    }
    let own = &parties.sides.component;
    Ok(Mediation {
        is_faithful: solution.is_none() && !translations.change_values,
        component: (!is_transparent).then(|| mediator::Component {
            name: declaration.name.text.clone(),
            messages: own.messages.clone(),
            wires: own.wires.clone(),
            mediator: Mediator {
                translations: translations.all,
                kept: translations.kept,
                responses: permissions.responses,
                plan: solution.map(|solution| solution.plan),
            },
        }),
    })
}

/// Binds the component's messages, and says whether each is on the wire of its link.
fn put_on_wires(
    declaration: &Declaration,
    parties: &mut Parties<'_>,
    wiring: &Wiring,
) -> Result<bool, Vec<Diagnostic>> {
    let (roles, role) = (parties.roles, parties.role);
    let spoken = spoken_wires(declaration, parties, wiring).map_err(|error| vec![error])?;
    let peer = |message: &Message| {
        if message.from == role {
            message.to
        } else {
            message.from
        }
    };
    let linked = |peer: RoleId| wiring.link(&roles[role.index()], &roles[peer.index()]);
    let wire_of = |message: &Message| spoken[peer(message).index()].or(linked(peer(message)));
    let own = &mut parties.sides.component;
    for message in &mut own.messages {
        message.carriage = Carriage::Unspecified;
    }
    (own.wires, own.unwritable) = wiring.speak(roles, role, &mut own.messages, &wire_of)?;
    let text = |wire: Option<&Name>| wire.map(|wire| wire.text.clone());
    Ok((own.messages.iter()).all(|it| text(wire_of(it)) == text(linked(peer(it)))))
}

/// For each role, the wire that the component says it speaks with it.
fn spoken_wires<'d>(
    declaration: &'d Declaration,
    parties: &Parties<'_>,
    wiring: &Wiring,
) -> Result<Vec<Option<&'d Name>>, Diagnostic> {
    let (mut named, mut general) = (vec![None; parties.roles.len()], None);
    let assign = |place: &mut Option<&'d Name>, wire: &'d Name| match place.replace(wire) {
        None => Ok(()),
        Some(first) => {
            let message = format!("{} speaks two wires with one peer", declaration.name);
            let error =
                Diagnostic::new(CONTRADICTION, wire.span, message).related(first.span, "the other");
            Err(error.help(format!("say with whom, as in `speaks {wire} with ROLE;`")))
        }
    };
    for speaks in &declaration.speaks {
        let wire = &speaks.wire;
        if !wiring.wire_names().any(|known| known == wire.text) {
            let error = Diagnostic::new(
                UNKNOWN_NAME,
                wire.span,
                format!("there is no wire `{wire}`"),
            );
            return Err(error.suggest(&wire.text, wiring.wire_names()));
        }
        if speaks.peers.is_empty() {
            assign(&mut general, wire)?;
        }
        for peer in &speaks.peers {
            assign(
                &mut named[super::role_named(peer, parties.roles)?.index()],
                wire,
            )?;
        }
    }
    Ok(named.into_iter().map(|wire| wire.or(general)).collect())
}

/// How the call of a translation's source ends, if that is the same wherever it is made.
fn acknowledgement(parties: &Parties<'_>, translation: &Translation) -> Option<Acknowledgement> {
    let side = translation.to.other();
    let party = &parties.sides[side];
    let Some(call) = translation
        .source
        .filter(|it| party.call_format(*it).is_some())
    else {
        return Some(Acknowledgement::None);
    };
    let always = |awaits| party.waits(call).all(|it| it == awaits);
    if party.replies_to(call).next().is_some() && parties.replies_alike(Sided(side, call)) {
        Some(Acknowledgement::Relayed)
    } else if always(Awaits::Acknowledgement) {
        Some(Acknowledgement::OnceTaken)
    } else {
        always(Awaits::Reply).then_some(Acknowledgement::None)
    }
}

fn unused(
    parties: &Parties<'_>,
    translations: &Translations,
    permissions: &Permissions,
    solution: Option<&Solution>,
) -> Vec<Diagnostic> {
    let inserts = (translations.inserts.iter().enumerate()).filter_map(|(index, insert)| {
        let is_used = solution.is_some_and(|it| it.sent.contains(&index));
        Some((insert.as_ref()?.0, "insert", is_used))
    });
    let drops = (permissions.drops.iter()).map(|(held, span)| {
        (
            *span,
            "drop",
            solution.is_some_and(|it| it.dropped.contains(held)),
        )
    });
    let all: Vec<_> = inserts.chain(drops).collect();
    let used: HashSet<_> = all.iter().filter(|it| it.2).map(|it| it.0).collect();
    let idle = all.into_iter().filter(|(span, ..)| !used.contains(span));
    let warn = |(span, verb, _)| {
        let message = format!(
            "the proxy of {} never needs to {verb} this",
            parties.component
        );
        Diagnostic::new(NO_EFFECT, span, message)
    };
    idle.map(warn).collect()
}

fn never_started(parties: &Parties<'_>, solution: &Solution) -> Option<Diagnostic> {
    let speaks_first = |side: Side| parties.sides[side].speaks(Default::default());
    let acts_first = !matches!(solution.plan.stages.first(), Some(Stage::Wait { .. }));
    (acts_first && !Side::BOTH.into_iter().any(speaks_first)).then(|| {
        let name = parties.component;
        let message = format!("{name} and its peers all wait for an inserted message");
        Diagnostic::new(NOTHING_STARTS, name.span, message)
    })
}
