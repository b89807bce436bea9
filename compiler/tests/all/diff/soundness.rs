//! What `diff` says, against the monitors that proxies run.
//!
//! A program is played by its own version's monitor: it does whatever that lets it.

use sessc_compiler::Checked;
use sessc_compiler::diff::{Break, Comparison, Kind, Verdict as Judgement};
use sessc_compiler::source::MemoryLoader;
use sessc_ir::Time;
use sessc_ir::monitor::{Message, MessageId, Monitor};
use sessc_ir::session::{Arrival, CallId, Event, Finding, Outcome, Phase, Session, Verdict};
use sessc_ir::value::Value;

use super::random::{Writer, draw};
use super::support::{check, compare, summary};

const SECOND: i64 = 1_000_000_000;

#[derive(Clone)]
struct Player<'a> {
    monitor: &'a Monitor,
    /// It starts with the role's first message.
    session: Option<Session>,
}

struct Sent<'a> {
    ends: (&'a str, &'a str),
    label: &'a str,
    value: i64,
    serial: u64,
}

fn ends<'a>(monitor: &'a Monitor, message: &Message) -> (&'a str, &'a str) {
    (
        monitor.role_name(message.from),
        monitor.role_name(message.to),
    )
}

impl<'a> Player<'a> {
    fn new(monitor: &'a Monitor) -> Self {
        let session = None;
        Player { monitor, session }
    }

    fn name(&self) -> &'a str {
        self.monitor.role_name(self.monitor.role)
    }

    /// None for a message that the monitor has never heard of.
    fn step(&mut self, sent: &Sent, now: Time) -> Option<Outcome> {
        let is_it = |it: &Message| ends(self.monitor, it) == sent.ends && it.label == sent.label;
        let arrival = Arrival {
            message: MessageId(self.monitor.messages.iter().position(is_it)? as u32),
            payload: vec![Value::Int(sent.value)],
            call: Some(CallId(sent.serial)),
            ordered: true,
            ..Arrival::default()
        };
        let session = self
            .session
            .get_or_insert_with(|| Session::start(self.monitor, now));
        Some(session.step(self.monitor, Event::Message(arrival), now))
    }

    fn objects(&mut self, sent: &Sent, now: Time) -> bool {
        self.step(sent, now).is_none_or(|outcome| {
            let mut verdicts = outcome
                .released
                .iter()
                .map(|it| &it.1)
                .chain([&outcome.verdict]);
            verdicts.any(|it| matches!(it, Verdict::Refused(_)))
        })
    }

    fn passes(&mut self, sent: &Sent, now: Time) -> bool {
        self.step(sent, now)
            .is_some_and(|it| it.verdict == Verdict::Pass)
    }

    /// Those whom it blames for their silence until `now`.
    fn wait(&mut self, now: Time) -> Vec<&'a str> {
        let outcome = self
            .session
            .as_mut()
            .map(|it| it.step(self.monitor, Event::Tick, now));
        let blamed = outcome
            .into_iter()
            .flat_map(|it| it.findings)
            .filter_map(|it| match it {
                Finding::Violation(violation) => Some(self.monitor.role_name(violation.blame)),
                _ => None,
            });
        blamed.collect()
    }

    fn expected(&self, is_send: bool) -> Vec<&'a Message> {
        let fresh = || Session::start(self.monitor, Time(0));
        let all = self
            .session
            .clone()
            .unwrap_or_else(fresh)
            .expected(self.monitor);
        let all = all.into_iter().map(|id| &self.monitor.messages[id.index()]);
        all.filter(|it| (it.from == self.monitor.role) == is_send)
            .collect()
    }

    fn may_end(&self, now: Time) -> bool {
        let phase = self.session.as_ref().map(|it| it.phase(self.monitor, now));
        matches!(phase, Some(Phase::Ended | Phase::MayHaveEnded))
    }

    /// Whether this waits for a message that a role which follows `other` need not be sent.
    fn is_stranded(&self, other: &Player, now: Time) -> bool {
        let waits = !self.may_end(now) && self.expected(true).is_empty();
        waits && (other.may_end(now) || other.expected(false).is_empty())
    }
}

/// One random session. With a `judge`, that is the NEW monitor of the one role that follows OLD,
/// and whatever it refuses of a peer is a flaw of NEW itself.
fn run(mut players: Vec<Player>, mut judge: Option<Player>, seed: usize) -> Result<(), String> {
    let (mut now, mut log) = (Time(0), String::new());
    for serial in 0..24 {
        let roll = |what: &str, below| draw((seed, serial, what), below);
        // Time passes only as far as every program's own deadlines let it.
        let pauses = [[0, 0, 1, 2, 4][roll("wait", 5)], 0];
        let waited = pauses.into_iter().find_map(|pause| {
            let (mut waited, later) = (players.clone(), Time(now.0 + pause * SECOND));
            let blames = Vec::from_iter(waited.iter_mut().map(|it| (it.name(), it.wait(later))));
            let is_in_time = blames.iter().all(|(name, blamed)| !blamed.contains(name));
            is_in_time.then_some((waited, later, blames))
        });
        let Some((waited, later, blames)) = waited else {
            return Ok(());
        };
        (players, now) = (waited, later);
        if let Some(judge) = &mut judge {
            let own = &blames.iter().find(|it| it.0 == judge.name()).unwrap().1;
            let blamed = judge.wait(now);
            if blamed.contains(&judge.name()) || (blamed.is_empty() && !own.is_empty()) {
                return Err(format!("{log}silence until {now:?}"));
            }
        }
        if blames.iter().any(|it| !it.1.is_empty()) {
            return Ok(());
        }
        if let Some(judge) = &judge {
            let own = players.iter().find(|it| it.name() == judge.name()).unwrap();
            let stops = own.may_end(now) && !judge.may_end(now) && judge.expected(false).is_empty();
            if stops || (own.is_stranded(judge, now) && !judge.is_stranded(judge, now)) {
                return Err(format!("{log}deadlock"));
            }
        }
        let offers = players.iter().enumerate().flat_map(|(index, player)| {
            player.expected(true).into_iter().map(move |it| (index, it))
        });
        let offers = Vec::from_iter(offers);
        if offers.is_empty() {
            let is_over = judge.is_some() || players.iter().all(|it| it.may_end(now));
            return is_over.then_some(()).ok_or(log + "deadlock");
        }
        let (sender, message) = offers[roll("message", offers.len())];
        let sent = Sent {
            ends: ends(players[sender].monitor, message),
            label: &message.label,
            value: roll("value", 7) as i64 - 1,
            serial,
        };
        if !players[sender].clone().passes(&sent, now) {
            continue;
        }
        log += &format!("{}({}) at {}s; ", sent.label, sent.value, now.0 / SECOND);
        // Sending can release a held message, so the sender may object too.
        let is_party = |it: &&mut Player| [sent.ends.0, sent.ends.1].contains(&it.name());
        let parties = players.iter_mut().filter(is_party);
        let objectors =
            Vec::from_iter(parties.filter_map(|it| it.objects(&sent, now).then(|| it.name())));
        let (mut is_fault, mut is_flaw) = (judge.is_none() && !objectors.is_empty(), false);
        if let Some(judge) = judge.iter_mut().find(is_party) {
            is_fault = judge.name() == sent.ends.0 && !judge.clone().passes(&sent, now);
            is_flaw = judge.objects(&sent, now);
            is_fault |= objectors.contains(&judge.name()) && !is_flaw;
        }
        if is_fault || is_flaw || !objectors.is_empty() {
            return (!is_fault).then_some(()).ok_or(log + "refused");
        }
    }
    Ok(())
}

fn runs(players: Vec<&Monitor>, judge: Option<&Monitor>) -> Result<(), String> {
    let players = Vec::from_iter(players.into_iter().map(Player::new));
    (0..12).try_for_each(|seed| run(players.clone(), judge.map(Player::new), seed))
}

fn monitors(checked: &Checked) -> Vec<Monitor> {
    let protocol = checked.protocol().unwrap();
    let each = protocol
        .roles()
        .map(|(role, _)| checked.ir(protocol, role).unwrap().monitor);
    each.collect()
}

/// Whether one version's monitor passes the whole conversation, and the other all but its end.
fn is_shown(found: &Break, versions: [&Monitor; 2]) -> bool {
    let passed = versions.map(|monitor| {
        let mut player = Player::new(monitor);
        let passing = (0..).zip(&found.conversation).take_while(|(serial, step)| {
            let sent = Sent {
                ends: (&step.from, &step.to),
                label: &step.label,
                value: step
                    .payload
                    .values()
                    .next()
                    .map_or(0, |it| it.to_string().trim_matches('"').parse().unwrap()),
                serial: *serial,
            };
            player.passes(&sent, Time((step.at * SECOND as f64).round() as i64))
        });
        found.conversation.len() - passing.count()
    });
    passed == [0, 1] || passed == [1, 0]
}

#[derive(Debug, Default)]
struct Counts {
    /// Roles that are safe in a change which breaks another.
    safe: usize,
    shown: usize,
    stages: usize,
}

fn hold_to_account(
    found: &Comparison,
    old: &[Monitor],
    new: &[Monitor],
    counts: &mut Counts,
) -> Result<(), String> {
    let mix = |is_old: &dyn Fn(usize) -> bool| {
        Vec::from_iter(
            (0..old.len()).map(|role| if is_old(role) { &old[role] } else { &new[role] }),
        )
    };
    for (index, role) in found.roles.iter().enumerate() {
        if role.verdict == Judgement::Safe && old[index] != new[index] {
            let outcome = runs(mix(&|it| it == index), Some(&new[index]));
            outcome.map_err(|log| format!("{} is not safe: {log}", role.name))?;
            counts.safe += usize::from(found.is_breaking());
        }
        let is_a_refusal = |it: &&Break| {
            it.certain
                && it.seen_by == role.name
                && it.kind != Kind::Deadlock
                && it.message.contains("forbids")
                && !it.message.contains("runs are open")
        };
        for shown in role.breaks.iter().filter(is_a_refusal) {
            if !is_shown(shown, [&old[index], &new[index]]) {
                return Err(format!("this does not happen:\n{shown}"));
            }
            counts.shown += 1;
        }
    }
    let order = found.rollout.iter().flatten().flatten();
    let order = Vec::from_iter(order.map(String::as_str));
    let work_alone = || {
        [true, false]
            .iter()
            .all(|is_old| runs(mix(&|_| *is_old), None).is_ok())
    };
    if found.is_breaking() && !order.is_empty() && work_alone() {
        for moved in (1..order.len()).map(|count| &order[..count]) {
            let outcome = runs(mix(&|it| !moved.contains(&&*found.roles[it].name)), None);
            outcome.map_err(|log| format!("the stage after {moved:?} is not safe: {log}"))?;
            counts.stages += 1;
        }
    }
    Ok(())
}

#[test]
fn what_is_called_safe_never_breaks_and_what_is_shown_happens() {
    let mut counts = Counts::default();
    let accepted =
        |text: &str| Some(check(text, MemoryLoader::default())).filter(|it| !it.has_errors());
    for seed in 0..50 {
        let mut writer = Writer::new(seed);
        let text = writer.text();
        let Some(old) = accepted(&text) else {
            continue;
        };
        assert_eq!(summary(&compare(&old, &old)), "", "{text}");
        for mutant in (0..10)
            .map(|it| writer.mutant(it).text())
            .filter(|it| *it != text)
        {
            let Some(new) = accepted(&mutant) else {
                continue;
            };
            let found = compare(&old, &new);
            if let Err(fault) =
                hold_to_account(&found, &monitors(&old), &monitors(&new), &mut counts)
            {
                panic!("seed {seed}\n{text}\n{mutant}\n{found}\n{fault}");
            }
        }
    }
    eprintln!("{counts:?}");
    assert!(
        counts.safe > 100 && counts.shown > 100 && counts.stages > 100,
        "{counts:?}"
    );
}
