//! Random protocols with overlapping blocks, played by well-behaved roles over a slow network. No
//! monitor may refuse a message, or hold one for good.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proptest::test_runner::{RngAlgorithm, TestRng};
use sessc_ir::Time;
use sessc_ir::monitor::{MessageId, Monitor};
use sessc_ir::session::{Arrival, CallId, Event, Session, Verdict};

use super::naive::{Letter, below};
use super::support::{check, protocol};

const ROLES: [&str; 3] = ["A", "B", "C"];

enum Step {
    Message(Letter),
    Choice(usize, [Vec<Step>; 2]),
    Many(Vec<Step>),
    Par([Vec<Step>; 2]),
}

fn message(rng: &mut TestRng, from: usize, labels: &mut usize) -> Step {
    *labels += 1;
    Step::Message((from, (from + 1 + below(rng, 2)) % 3, *labels))
}

/// Opens with a message from `first`.
fn block(rng: &mut TestRng, first: usize, labels: &mut usize, depth: usize) -> Vec<Step> {
    let mut steps = vec![message(rng, first, labels)];
    for _ in 0..below(rng, 3) + usize::from(depth == 0) {
        let (role, other, kind) = (below(rng, 3), below(rng, 3), below(rng, 5 + 10 * depth));
        let mut inner = |first| block(rng, first, labels, depth + 1);
        match kind {
            0 | 1 if depth < 2 => steps.push(Step::Many(inner(role))),
            2 if depth < 2 => steps.push(Step::Par([inner(role), inner(other)])),
            3 if depth < 2 => steps.push(Step::Choice(role, [inner(role), inner(role)])),
            _ => {}
        }
        steps.push(message(rng, role, labels));
    }
    steps
}

fn text(steps: &[Step]) -> String {
    let each = steps.iter().map(|step| match step {
        Step::Message((from, to, label)) => {
            format!("m{label}() from {} to {};\n", ROLES[*from], ROLES[*to])
        }
        Step::Choice(at, [one, other]) => format!(
            "choice at {} {{\n{}}} or {{\n{}}}\n",
            ROLES[*at],
            text(one),
            text(other)
        ),
        Step::Many(run) => format!("many {{\n{}}}\n", text(run)),
        Step::Par([one, other]) => format!("par {{\n{}}} and {{\n{}}}\n", text(one), text(other)),
    });
    each.collect()
}

/// A message of a conversation, and the earlier ones that it must follow.
type Planned = (Letter, Vec<usize>);

/// Adds one way through `steps` to `plan`. `last` is what the next message follows.
fn unfold(rng: &mut TestRng, steps: &[Step], last: &mut Vec<usize>, plan: &mut Vec<Planned>) {
    for step in steps {
        match step {
            Step::Message(letter) => {
                plan.push((*letter, std::mem::replace(last, vec![plan.len()])))
            }
            Step::Choice(_, branches) => {
                let branch = &branches[below(rng, 2)];
                unfold(rng, branch, last, plan);
            }
            Step::Many(run) => {
                for _ in 0..below(rng, 3) {
                    let opening = plan.len();
                    unfold(rng, run, &mut last.clone(), plan);
                    last.push(opening);
                }
            }
            Step::Par([one, other]) => {
                let mut beside = last.clone();
                unfold(rng, one, last, plan);
                unfold(rng, other, &mut beside, plan);
                last.extend(beside);
            }
        }
    }
}

/// Each role's messages in one conversation, in the order in which it deals with them.
fn scripts(rng: &mut TestRng, steps: &[Step]) -> [VecDeque<Letter>; 3] {
    let (mut plan, mut done) = (Vec::new(), BTreeSet::new());
    unfold(rng, steps, &mut Vec::new(), &mut plan);
    let mut scripts: [VecDeque<Letter>; 3] = Default::default();
    while done.len() < plan.len() {
        let next = below(rng, plan.len());
        let (letter, earlier) = &plan[next];
        if earlier.iter().all(|index| done.contains(index)) && done.insert(next) {
            [letter.0, letter.1]
                .into_iter()
                .for_each(|role| scripts[role].push_back(*letter));
        }
    }
    scripts
}

struct Proxy<'a> {
    monitor: &'a Monitor,
    session: Session,
    seen: Vec<Letter>,
    /// What has passed to the role, and it has yet to read.
    inbox: Vec<Letter>,
}

impl Proxy<'_> {
    fn judge(&mut self, letter: Letter) -> Result<(), String> {
        let message = self
            .monitor
            .messages
            .iter()
            .position(|message| message.label == format!("m{}", letter.2));
        let call = CallId(self.seen.len() as u64);
        let arrival = Arrival {
            message: MessageId(message.unwrap() as u32),
            call: Some(call),
            ordered: true,
            ..Arrival::default()
        };
        self.seen.push(letter);
        let outcome = self
            .session
            .step(self.monitor, Event::Message(arrival), Time(0));
        for (call, verdict) in [(call, outcome.verdict)]
            .into_iter()
            .chain(outcome.released)
        {
            match verdict {
                Verdict::Pass => self.inbox.push(self.seen[call.0 as usize]),
                Verdict::Held => {}
                other => return Err(format!("{other:?} after {:?}", self.seen)),
            }
        }
        Ok(())
    }
}

fn converse(
    rng: &mut TestRng,
    monitors: &[Monitor],
    mut scripts: [VecDeque<Letter>; 3],
) -> Result<(), String> {
    let start = |monitor| Proxy {
        monitor,
        session: Session::start(monitor, Time(0)),
        seen: Vec::new(),
        inbox: Vec::new(),
    };
    let mut proxies: Vec<Proxy> = monitors.iter().map(start).collect();
    let mut network: BTreeMap<(usize, usize), VecDeque<Letter>> = BTreeMap::new();
    loop {
        let can_act = |role: &usize| {
            scripts[*role]
                .front()
                .is_some_and(|next| next.0 == *role || proxies[*role].inbox.contains(next))
        };
        let roles: Vec<usize> = (0..3).filter(can_act).collect();
        let mut queues: Vec<_> = network
            .values_mut()
            .filter(|queue| !queue.is_empty())
            .collect();
        if roles.is_empty() && queues.is_empty() {
            let is_over = scripts.iter().all(VecDeque::is_empty);
            return is_over
                .then_some(())
                .ok_or_else(|| format!("stuck before {scripts:?}"));
        }
        let pick = below(rng, roles.len() + queues.len());
        let Some(&role) = roles.get(pick) else {
            let letter = queues[pick - roles.len()].pop_front().unwrap();
            proxies[letter.1].judge(letter)?;
            continue;
        };
        let letter = scripts[role].pop_front().unwrap();
        if letter.0 == role {
            proxies[role].judge(letter)?;
            network
                .entry((role, letter.1))
                .or_default()
                .push_back(letter);
        }
        let inbox = &mut proxies[role].inbox;
        inbox.swap_remove(
            inbox
                .iter()
                .position(|passed| *passed == letter)
                .ok_or("a send was held")?,
        );
    }
}

#[test]
fn well_behaved_roles_raise_no_alarm() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32]);
    let mut with_blocks = 0;
    for _ in 0..2_000 {
        let steps = block(&mut rng, 0, &mut 0, 0);
        let source = protocol(&text(&steps));
        let checked = check(&source);
        let Ok(protocol) = checked.protocol() else {
            continue;
        };
        with_blocks += usize::from(protocol.graph.regions.len() > 1);
        let monitors: Vec<Monitor> = protocol
            .roles()
            .map(|(role, _)| protocol.monitor(role, &checked.sources).unwrap())
            .collect();
        for _ in 0..10 {
            let scripts = scripts(&mut rng, &steps);
            assert_eq!(converse(&mut rng, &monitors, scripts), Ok(()), "{source}");
        }
    }
    assert!(
        with_blocks > 300,
        "only {with_blocks} protocols with blocks were accepted"
    );
}
