//! Who offers which role, and who plays which in each session. The caller tells the time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sessc_ir::outline::Outline;
use sessc_ir::session::Owner;
use tonic::Status;

use crate::identity::are_rivals;
use crate::rpc::messages::Party;

const MAX_OFFERS: usize = 10_000;
const MAX_PROTOCOLS: usize = 1_000;

/// A protocol's name, and a session's id.
type SessionKey = Arc<(String, String)>;
pub type Cast = BTreeMap<String, Player>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Player {
    /// Empty for one that only dials.
    pub address: String,
    /// Empty for one that the operator listed.
    pub endpoint: String,
    /// Who it has proved to be, under mutual TLS.
    #[serde(default)]
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Outline {
        protocol: String,
        outline: String,
    },
    Offer {
        protocol: String,
        role: String,
        player: Player,
    },
    Withdrawal {
        protocol: String,
        role: String,
        address: String,
    },
    Session {
        protocol: String,
        id: String,
        since: SystemTime,
        cast: Cast,
    },
}

struct Offer {
    player: Player,
    /// None for one that the operator listed.
    expires: Option<SystemTime>,
}

#[derive(Default)]
struct Protocol {
    /// What its registered proxies were compiled from.
    outline: String,
    /// For each role, with the next to be chosen first.
    offers: BTreeMap<String, VecDeque<Offer>>,
}

pub struct Registry {
    pub ttl: Duration,
    remember: Duration,
    max_sessions: usize,
    protocols: HashMap<String, Protocol>,
    sessions: HashMap<SessionKey, Cast>,
    by_age: VecDeque<(SystemTime, SessionKey)>,
}

impl Protocol {
    fn registered(&self) -> usize {
        let all = self.offers.values().flatten();
        all.filter(|offer| offer.expires.is_some()).count()
    }
}

impl Registry {
    pub fn new(ttl: Duration, remember: Duration, max_sessions: usize) -> Registry {
        Registry {
            ttl,
            remember,
            max_sessions,
            protocols: HashMap::new(),
            sessions: HashMap::new(),
            by_age: VecDeque::new(),
        }
    }

    pub fn apply(&mut self, change: Change, now: SystemTime) {
        match change {
            Change::Outline { protocol, outline } => {
                self.protocols.entry(protocol).or_default().outline = outline;
            }
            Change::Offer {
                protocol,
                role,
                player,
            } => {
                let expires = (!player.endpoint.is_empty()).then(|| now + self.ttl);
                let protocol = self.protocols.entry(protocol).or_default();
                let offers = protocol.offers.entry(role).or_default();
                match (offers.iter_mut()).find(|offer| offer.player.address == player.address) {
                    Some(Offer { expires: None, .. }) => {}
                    Some(offer) => *offer = Offer { player, expires },
                    None => offers.push_back(Offer { player, expires }),
                }
            }
            Change::Withdrawal {
                protocol,
                role,
                address,
            } => {
                let protocol = self.protocols.get_mut(&protocol);
                if let Some(offers) = protocol.and_then(|it| it.offers.get_mut(&role)) {
                    offers.retain(|it| it.expires.is_none() || it.player.address != address);
                }
            }
            Change::Session {
                protocol,
                id,
                since,
                cast,
            } => {
                let key = Arc::new((protocol, id));
                if self.sessions.insert(key.clone(), cast).is_none() {
                    self.by_age.push_back((since, key));
                }
                self.forget_sessions(now);
            }
        }
    }

    fn forget_sessions(&mut self, now: SystemTime) {
        while let Some((since, key)) = self.by_age.front()
            && (self.by_age.len() > self.max_sessions
                || now.duration_since(*since).unwrap_or_default() > self.remember)
        {
            self.sessions.remove(key);
            self.by_age.pop_front();
        }
    }

    /// Forgets old sessions, and gives the withdrawals of the offers that have expired.
    pub fn expire(&mut self, now: SystemTime) -> Vec<Change> {
        self.forget_sessions(now);
        self.protocols.retain(|_, protocol| {
            protocol.offers.retain(|_, offers| !offers.is_empty());
            !protocol.offers.is_empty()
        });
        let expired = (self.offers()).filter(|(.., it)| it.expires.is_some_and(|at| at < now));
        let withdrawal = |(protocol, role, offer): (&str, &str, &Offer)| Change::Withdrawal {
            protocol: protocol.into(),
            role: role.into(),
            address: offer.player.address.clone(),
        };
        expired.map(withdrawal).collect()
    }

    fn offers(&self) -> impl Iterator<Item = (&str, &str, &Offer)> {
        self.protocols.iter().flat_map(|(name, protocol)| {
            let roles = protocol.offers.iter();
            roles.flat_map(move |(role, all)| all.iter().map(move |it| (&**name, &**role, it)))
        })
    }

    /// Turns away a party whose protocol is not the one that the registered proxies share.
    pub fn check(&self, party: &Party) -> Result<(), Status> {
        let known = self.protocols.get(&party.protocol);
        let Some(known) = known.filter(|it| it.registered() > 0 && it.outline != party.outline)
        else {
            return Ok(());
        };
        let (yours, registered) = (parse(&party.outline)?, parse(&known.outline)?);
        match yours.difference(&registered) {
            None => Ok(()),
            Some(difference) => Err(Status::failed_precondition(format!(
                "this is not the {} that is registered: {difference}",
                party.protocol
            ))),
        }
    }

    /// The changes that a checked party's offer makes, and whether it is only a renewal.
    pub fn register(&self, party: Party, player: Player) -> Result<(Vec<Change>, bool), Status> {
        let known = self.protocols.get(&party.protocol);
        let offers = known.and_then(|protocol| protocol.offers.get(&party.role));
        let mut here =
            (offers.into_iter().flatten()).filter(|it| it.player.address == player.address);
        if here.any(|offer| are_rivals(&offer.player.owner, &player.owner)) {
            // Not final: the address may have passed to another program, and the offer will expire.
            return Err(Status::aborted(
                "another identity offers this role at this address",
            ));
        }
        let renews = (offers.into_iter().flatten()).any(|offer| offer.player == player);
        let is_full = match known {
            Some(_) => !renews && self.offers().count() >= MAX_OFFERS,
            None => self.protocols.len() >= MAX_PROTOCOLS,
        };
        if is_full {
            return Err(Status::resource_exhausted(format!(
                "the broker has reached its limit of {MAX_OFFERS} offers or {MAX_PROTOCOLS} protocols"
            )));
        }
        let mut changes = Vec::new();
        if known.is_none_or(|protocol| protocol.registered() == 0) {
            parse(&party.outline)?;
            changes.push(Change::Outline {
                protocol: party.protocol.clone(),
                outline: party.outline,
            });
        }
        changes.push(Change::Offer {
            protocol: party.protocol,
            role: party.role,
            player,
        });
        Ok((changes, renews))
    }

    /// Whether the offer at the party's address is its own, and not its successor's.
    pub fn is_offered_by(&self, party: &Party, asker: &Player) -> bool {
        self.offers().any(|(protocol, role, Offer { player, .. })| {
            (protocol, role) == (&party.protocol, &party.role)
                && (&player.address, &player.endpoint) == (&party.address, &party.endpoint)
                && !are_rivals(&player.owner, &asker.owner)
        })
    }

    /// The session's cast with the party in it and every offered role filled, and whether that is
    /// news. Unless asked, a role keeps its player for good.
    pub fn cast(
        &mut self,
        party: &Party,
        asker: Player,
        id: &str,
        replace_lapsed: bool,
    ) -> Result<(Cast, bool), Status> {
        let known = self
            .sessions
            .get(&Arc::new((party.protocol.clone(), id.into())));
        let mut cast = known.cloned().unwrap_or_default();
        let player = cast
            .entry(party.role.clone())
            .or_insert_with(|| asker.clone());
        let same_address = !party.address.is_empty() && player.address == party.address;
        if player.endpoint != party.endpoint && !same_address
            || are_rivals(&player.owner, &asker.owner)
        {
            let role = &party.role;
            let taken = format!("another program plays {role} in a session with this key");
            return Err(Status::already_exists(taken));
        }
        let protocol = self.protocols.get_mut(&party.protocol);
        for (role, offers) in protocol.into_iter().flat_map(|it| &mut it.offers) {
            let is_live = |it: &Player| offers.iter().any(|o| o.player.address == it.address);
            let stays = |player| !replace_lapsed || *role == party.role || is_live(player);
            if let Some(offer) = offers
                .front()
                .filter(|_| !cast.get(role).is_some_and(stays))
            {
                cast.insert(role.clone(), offer.player.clone());
                offers.rotate_left(1);
            }
        }
        let is_news = known != Some(&cast);
        Ok((cast, is_news))
    }

    /// Changes that would bring an empty registry to this state.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        let outlines = self.protocols.iter().map(|(name, it)| Change::Outline {
            protocol: name.clone(),
            outline: it.outline.clone(),
        });
        let registered = self.offers().filter(|(.., offer)| offer.expires.is_some());
        let offers = registered.map(|(protocol, role, offer)| Change::Offer {
            protocol: protocol.into(),
            role: role.into(),
            player: offer.player.clone(),
        });
        let sessions = self.by_age.iter().map(|(since, key)| Change::Session {
            protocol: key.0.clone(),
            id: key.1.clone(),
            since: *since,
            cast: self.sessions.get(key).cloned().unwrap_or_default(),
        });
        outlines.chain(offers).chain(sessions)
    }
}

fn parse(outline: &str) -> Result<Outline, Status> {
    serde_json::from_str(outline)
        .map_err(|_| Status::invalid_argument("`outline` is not that of a session IR"))
}
