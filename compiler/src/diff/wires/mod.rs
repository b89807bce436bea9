//! Whether the bytes that carry a message in one version carry the same in the other.

mod calls;
mod mappings;

use sessc_ir::monitor::{Carriage, Opens};
use sessc_ir::wire::{Binding, Endpoint, Reply};

use self::calls::{Call, Context, calls, endpoints_overlap, is_one_format};
use self::mappings::{is_required, thrift_reads};
use super::messages::Joint;
use super::pair::Face;
use super::version::{Both, Version};

/// The bindings of one message.
#[derive(Default)]
pub struct Carriers<'a>(Vec<Carrier<'a>>);

#[derive(Clone, Copy)]
struct Carrier<'a> {
    call: Call<'a>,
    /// A position among the call's replies. With none, it is the request.
    reply: Option<usize>,
    binding: &'a Binding,
}

impl<'a> Carriers<'a> {
    /// For each of the monitor's messages.
    pub fn of_each(face: &'a Face) -> Vec<Carriers<'a>> {
        let mut all = Vec::from_iter(face.monitor.messages.iter().map(|_| Carriers::default()));
        for call in calls(face) {
            let replies = call.exchange().replies.iter().enumerate();
            let replies = replies.filter_map(|(index, it)| Some((Some(index), it.binding()?)));
            let request = call.exchange().request.iter().map(|it| (None, it));
            for (reply, binding) in request.chain(replies) {
                (all[binding.message.index()].0).push(Carrier {
                    call,
                    reply,
                    binding,
                });
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Carrier<'a> {
    fn reply(self) -> Option<&'a Reply> {
        Some(&self.call.exchange().replies[self.reply?])
    }

    fn context(self) -> Context<'a> {
        match self.reply() {
            Some(reply) => Context::of_line(reply.pattern.as_ref()),
            None => self.call.context(),
        }
    }

    fn reads_field(self, own: usize, given: Carrier, theirs: usize) -> bool {
        let (own, theirs) = (&self.binding.payload[own], &given.binding.payload[theirs]);
        self.context().reads(own, &given.context(), theirs)
    }

    fn is_in_place_of(self, given: Carrier) -> bool {
        self.reply.is_some() == given.reply.is_some() && self.call.has_endpoint_of(given.call)
    }

    /// How this binding misreads what is sent by `given`, as the end of a sentence.
    fn difference(self, given: Carrier, joint: &Joint, giver: Version) -> Option<String> {
        let (own, theirs) = (self.call.exchange(), given.call.exchange());
        let (here, there) = (self.call.context(), given.call.context());
        let is_one_method = match (&own.endpoint, &theirs.endpoint) {
            (Endpoint::Thrift(a), Endpoint::Thrift(b)) => {
                a.oneway == b.oneway
                    && match (&a.returns, &b.returns) {
                        (Some(a), Some(b)) => self.reply.is_none() || thrift_reads(a, b, true),
                        (a, b) => a == b,
                    }
            }
            _ => true,
        };
        let differences = [
            (
                is_one_format(&self.call.wire.format, &given.call.wire.format),
                "is on another kind of wire",
            ),
            (
                self.is_in_place_of(given) && is_one_method,
                "is carried by another call",
            ),
            (
                self.call.wire.lenient || !given.call.wire.lenient,
                "is not read leniently",
            ),
        ];
        let particular = match self.reply().zip(given.reply()) {
            Some((reply, sent)) => vec![
                (
                    self.call.label() == given.call.label(),
                    "answers another request",
                ),
                (
                    self.call.reply_covers(reply, sent),
                    "is known by another status or condition",
                ),
                (!self.is_hidden(given), "may be taken for another reply"),
                (
                    self.context()
                        .reads_key(&reply.session, &given.context(), &sent.session),
                    "has its session key in another place",
                ),
            ],
            None => vec![
                (
                    self.call.covers(given.call),
                    "is known by another condition",
                ),
                (!self.is_hidden(given), "may be taken for another request"),
                (
                    here.reads_key(&own.session, &there, &theirs.session),
                    "has its session key in another place",
                ),
                (
                    theirs.retry.is_none() || here.reads_key(&own.retry, &there, &theirs.retry),
                    "has its retry key in another place",
                ),
                (
                    self.call.undoes_like(given.call) && given.call.undoes_like(self.call),
                    "is undone by other replies",
                ),
            ],
        };
        let mut failed = differences
            .into_iter()
            .chain(particular)
            .filter(|(holds, _)| !holds);
        let general = failed.next().map(|(_, text)| text.to_owned());
        general.or_else(|| {
            joint.fields.iter().find_map(|it| {
                let (own, name) = (it.positions[giver.other()]?, &it.field.name);
                match it.positions[giver] {
                    Some(theirs) => (!self.reads_field(own, given, theirs))
                        .then(|| format!("has `{name}` in another place or encoding")),
                    None => is_required(&self.binding.payload[own])
                        .then(|| format!("requires `{name}`")),
                }
            })
        })
    }

    /// Whether a binding that is tried first may take what `given` sends.
    fn is_hidden(self, given: Carrier) -> bool {
        let (call, theirs) = (self.call, given.call);
        let Some((own, sent)) = self.reply.zip(given.reply) else {
            return call.ahead().any(|rival| {
                endpoints_overlap(&rival.exchange().endpoint, &theirs.exchange().endpoint)
                    && !theirs.ahead().any(|known| known.covers(rival))
            });
        };
        let replies = &theirs.exchange().replies;
        call.exchange().replies[..own].iter().any(|rival| {
            call.replies_overlap(rival, &replies[sent])
                && !replies[..sent]
                    .iter()
                    .any(|known| call.reply_covers(known, rival))
        })
    }
}

/// Whether two fields of a message are read from one place.
pub fn is_one_place(carriers: &Both<Carriers>, fields: Both<usize>) -> bool {
    let first = carriers.old.0.first().zip(carriers.new.0.first());
    first.is_some_and(|(old, new)| new.reads_field(fields.new, *old, fields.old))
}

/// Why the other version's wires may misread the message as `giver` sends it.
pub fn misfit(joint: &Joint, giver: Version) -> Option<String> {
    let taker = giver.other();
    let (given, own) = (&joint.carriers[giver].0, &joint.carriers[taker].0);
    let say = |what: &str| format!("`{}` {what} in {taker}", joint.label);
    let Some(first) = own.first() else {
        return (!given.is_empty()).then(|| say("is on the session wire"));
    };
    if given.is_empty() {
        return Some(say("is not on the session wire"));
    }
    // A reply matters only if its caller can make the call.
    let can_come = |it: &&Carrier| {
        let is_known =
            |call: Call| call.label() == it.call.label() && call.has_endpoint_of(it.call);
        it.reply.is_none() || it.call.label().is_none() || calls(first.call.face).any(is_known)
    };
    let difference = given.iter().filter(can_come).find_map(|given| {
        let each = own.iter().map(|it| it.difference(*given, joint, giver));
        let mut all: Vec<String> = each.collect::<Option<_>>()?;
        let nearest = own.iter().position(|it| it.is_in_place_of(*given));
        Some(all.swap_remove(nearest.unwrap_or(0)))
    });
    let carriage = |version| Some(&joint.own[version]?.carriage);
    let repeats = || repeats(carriage(giver)?, carriage(taker)?);
    difference.as_deref().or_else(repeats).map(say)
}

fn repeats(given: &Carriage, own: &Carriage) -> Option<&'static str> {
    let (
        Carriage::Request {
            idempotent,
            once,
            opens,
            ..
        },
        Carriage::Request {
            idempotent: may_repeat,
            once: is_once,
            opens: own_opens,
            ..
        },
    ) = (given, own)
    else {
        return None;
    };
    match () {
        _ if *idempotent && !may_repeat => Some("may not be repeated"),
        _ if *is_once && !once => Some("may not be tried again after a failure"),
        _ if opens != own_opens
            && (*opens, *own_opens) != (Opens::NewKey, Opens::NewOrEndedKey) =>
        {
            Some("opens a session for other keys")
        }
        _ => None,
    }
}
