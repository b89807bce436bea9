//! A type for each state of the role's projection, named after what can happen there.
//!
//! The types follow labels alone. The monitor has states of its own, which guards may split further.

use std::collections::{BTreeSet, HashMap, HashSet};

use sessc_ir::monitor::{Comparison, Edge, Monitor, StateId};

use super::model::{Branch, Machine, Message, Receive, Send, State, Step, comment};
use super::naming::{Scope, doc_lines};
use super::target::Language;
use crate::graph::{EdgeId, Graph, LetterId};
use crate::project::{self, Transition};
use crate::{Checked, Protocol};

pub(super) const END: &str = "End";
pub(super) const DONE: &str = "Done";
pub(super) const ANYTIME: &str = "Anytime";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// Before a state's branches.
    Fork(StateId),
    At(StateId),
    Anytime,
}

struct Builder<'a> {
    checked: &'a Checked,
    graph: &'a Graph,
    projection: &'a project::Machine,
    language: &'a Language,
    messages: HashMap<LetterId, &'a Message>,
    /// The monitor's edges, by message and line.
    edges: HashMap<(usize, &'a str), Vec<&'a Edge>>,
    types: Scope<'a>,
    names: HashMap<Place, String>,
    /// The places that have a name, in the order in which they got it.
    found: Vec<Place>,
    case_names: HashMap<(usize, String, Option<String>), String>,
    cases: Vec<Receive>,
}

pub(super) fn machine<'a>(
    checked: &'a Checked,
    protocol: &'a Protocol,
    monitor: &'a Monitor,
    messages: &'a [Message],
    language: &'a Language,
    types: Scope<'a>,
) -> Machine {
    let (graph, projection) = (&protocol.graph, &protocol.projection(monitor.role));
    let letters = (graph.letter_ids()).filter(|letter| graph[*letter].involves(monitor.role));
    let mut edges: HashMap<_, Vec<_>> = HashMap::new();
    for edge in monitor.states.iter().flat_map(|state| &state.edges) {
        let key = (edge.message.index(), edge.source.as_str());
        edges.entry(key).or_default().push(edge);
    }
    let mut builder = Builder {
        checked,
        graph,
        projection,
        language,
        messages: letters.zip(messages).collect(),
        edges,
        types,
        names: HashMap::new(),
        found: Vec::new(),
        case_names: HashMap::new(),
        cases: Vec::new(),
    };
    let initial = builder.entering(projection.initial);
    let anytime = (!builder.moves(Place::Anytime).is_empty()).then(|| builder.name(Place::Anytime));
    let mut states = Vec::new();
    while let Some(&place) = builder.found.get(states.len()) {
        states.push(builder.state(place));
    }
    let mut first = builder.first_messages(projection.initial);
    first.extend(builder.messages_at(Place::Anytime));
    Machine {
        initiates: first.iter().any(|message| message.outgoing),
        accepts: first.iter().any(|message| !message.outgoing),
        happy_path: happy_path(&states, &initial),
        cases: builder.cases,
        initial,
        states,
        anytime,
    }
}

impl<'a> Builder<'a> {
    /// In the order of the text, each with whether it starts a run.
    fn moves(&self, place: Place) -> Vec<(&'a Transition, bool)> {
        let projection = self.projection;
        let (own, entries) = match place {
            Place::At(id) => (&projection[id].transitions[..], &projection[id].starts[..]),
            Place::Anytime => (&[][..], &projection.anytime[..]),
            Place::Fork(_) => return Vec::new(),
        };
        let openers = entries.iter().flat_map(|id| &projection[*id].transitions);
        let openers = openers.map(|next| (next, true));
        let mut moves: Vec<_> = openers.chain(own.iter().map(|it| (it, false))).collect();
        moves.sort_by_key(|(next, _)| next.edges.iter().map(|it| self.graph[*it].span).min());
        moves
    }

    fn messages_at(&self, place: Place) -> Vec<&'a Message> {
        let moves = self.moves(place).into_iter();
        moves.map(|(next, _)| self.messages[&next.letter]).collect()
    }

    /// What can come first on arriving at a state.
    fn first_messages(&self, id: StateId) -> Vec<&'a Message> {
        let forks = self.projection[id].forks.iter();
        let inner: Vec<_> = forks.flat_map(|it| self.first_messages(*it)).collect();
        match inner.is_empty() {
            true => self.messages_at(Place::At(id)),
            false => inner,
        }
    }

    /// The branches in which the role has a part.
    fn branches(&self, id: StateId) -> Vec<StateId> {
        let forks = self.projection[id].forks.iter().copied();
        (forks.filter(|branch| !self.first_messages(*branch).is_empty())).collect()
    }

    fn ending(&self, id: StateId) -> String {
        let is_main = self.projection[id].region == Graph::BODY;
        if is_main { END } else { DONE }.to_owned()
    }

    fn entering(&mut self, id: StateId) -> String {
        match self.branches(id).is_empty() {
            true => self.name(Place::At(id)),
            false => self.name(Place::Fork(id)),
        }
    }

    fn name(&mut self, place: Place) -> String {
        if let Some(name) = self.names.get(&place) {
            return name.clone();
        }
        let name = match (place, &self.messages_at(place)[..]) {
            (Place::Anytime, _) => ANYTIME.to_owned(),
            (Place::Fork(id), _) => {
                let words = list(&self.first_messages(id), "and");
                self.types.type_name(&format!("par {words}"), "state")
            }
            (Place::At(id), []) => return self.ending(id),
            (Place::At(_), messages) => {
                let verb = match messages.iter().filter(|it| it.outgoing).count() {
                    0 => "await",
                    sends if sends == messages.len() => "send",
                    _ => "at",
                };
                let words = format!("{verb} {}", list(messages, "or"));
                self.types.type_name(&words, "state")
            }
        };
        self.names.insert(place, name.clone());
        self.found.push(place);
        name
    }

    fn state(&mut self, place: Place) -> State {
        let mut state = State {
            name: self.name(place),
            ..State::default()
        };
        let mut members = Scope::new(self.language);
        if let Place::Fork(id) = place {
            for branch in self.branches(id) {
                let words = list(&self.first_messages(branch)[..1], "");
                state.branches.push(Branch {
                    name: members.member(&format!("{words} branch"), "the"),
                    state: self.entering(branch),
                });
            }
            state.joined = Some(self.name(Place::At(id)));
            state.doc = vec!["Blocks that run side by side.".to_owned()];
            return state;
        }
        let mut options = Vec::new();
        for (next, starts_run) in self.moves(place) {
            let message = self.messages[&next.letter];
            let label = &message.label;
            if message.outgoing {
                options.push(format!("send `{label}()` to {}", message.to));
                state.sends.push(self.send(next, starts_run, &mut members));
            } else {
                options.push(format!("await `{label}()` from {}", message.from));
                let again = starts_run.then(|| state.name.clone());
                state.receives.push(self.receive(next, again, &mut members));
            }
        }
        if let Place::At(id) = place {
            let at = &self.projection[id];
            let may_stop = at.is_final || (at.region == Graph::BODY && at.transitions.is_empty());
            state.finish = may_stop.then(|| self.ending(id));
        }
        options.extend(state.finish.as_ref().map(|_| "finish".to_owned()));
        let when = if place == Place::Anytime {
            "At any time"
        } else {
            "Next"
        };
        state.doc = doc_lines(&[format!("{when}: {}.", options.join(", or "))]);
        state.is_choice = state.receives.len() > 1;
        state
    }

    fn monitor_edges(&self, next: &Transition) -> Vec<&'a Edge> {
        let id = self.messages[&next.letter].id;
        let line = |edge: &EdgeId| self.checked.sources.location(self.graph[*edge].span);
        let lines: BTreeSet<String> = next.edges.iter().map(line).collect();
        let of_line = |line: &String| self.edges.get(&(id, line.as_str())).cloned();
        lines.iter().filter_map(of_line).flatten().collect()
    }

    fn doc(&self, next: &Transition, starts_run: bool) -> Vec<String> {
        let Message {
            label, from, to, ..
        } = self.messages[&next.letter];
        let run = if starts_run {
            ", which starts a run"
        } else {
            ""
        };
        let mut doc = vec![format!("`{label}()` from {from} to {to}{run}.")];
        let first = next.edges.iter().map(|edge| self.graph[*edge].span).min();
        doc.extend(first.iter().flat_map(|span| comment(self.checked, *span)));
        let clauses = self.monitor_edges(next).into_iter().flat_map(Edge::clauses);
        let clauses: BTreeSet<_> = clauses.map(|it| format!("`{}`", it.text)).collect();
        if !clauses.is_empty() {
            doc.push(format!("Checked: {}.", Vec::from_iter(clauses).join(", ")));
        }
        doc_lines(&doc)
    }

    fn send(&mut self, next: &Transition, starts_run: bool, members: &mut Scope) -> Send {
        let message = self.messages[&next.letter];
        let written = next
            .edges
            .iter()
            .flat_map(|it| self.graph[*it].fields.iter());
        let written: HashSet<&str> = written.map(|field| field.name.as_str()).collect();
        let mut fields = message.fields.clone();
        fields.retain(|field| written.contains(field.wire_name.as_str()));
        let mut bounds = (self.monitor_edges(next).into_iter()).flat_map(|edge| &edge.bounds);
        let can_be_early =
            bounds.any(|it| matches!(it.comparison, Comparison::AtLeast | Comparison::Above));
        let (verb, words) = (if starts_run { "start" } else { "send" }, words(message));
        Send {
            name: members.member(&format!("{verb} {words}"), "message"),
            message: message.clone(),
            fields,
            next: self.entering(next.to),
            starts_run,
            wait: can_be_early.then(|| members.member(&format!("wait for {words}"), "message")),
            doc: self.doc(next, starts_run),
        }
    }

    /// `again` is the receiving state, if the message starts a run.
    fn receive(
        &mut self,
        next: &Transition,
        again: Option<String>,
        members: &mut Scope,
    ) -> Receive {
        let message = self.messages[&next.letter];
        let doc = self.doc(next, again.is_some());
        let (next, run) = match (again, self.entering(next.to)) {
            (Some(again), run) => (again, Some(run)),
            (None, next) => (next, None),
        };
        let key = (message.id, next.clone(), run.clone());
        let is_new = !self.case_names.contains_key(&key);
        let name = (self.case_names.entry(key))
            .or_insert_with(|| (self.types).type_name(&format!("got {}", words(message)), "case"));
        let receive = Receive {
            name: name.clone(),
            variant: message.name.clone(),
            member: members.member(words(message), "message"),
            message: message.clone(),
            next,
            run,
            doc,
        };
        if is_new {
            self.cases.push(receive.clone());
        }
        receive
    }
}

/// What to call a message inside another name.
fn words(message: &Message) -> &str {
    let label = message.name.strip_suffix("Message");
    let is_added = !message.label.to_lowercase().ends_with("message");
    (label.filter(|label| is_added && !label.is_empty())).unwrap_or(&message.name)
}

fn list(messages: &[&Message], conjunction: &str) -> String {
    const SPELT: usize = 3;
    let mut names: Vec<&str> = messages.iter().map(|message| words(message)).collect();
    if names.len() > SPELT {
        names.truncate(SPELT - 1);
        names.push("more");
    }
    names.join(&format!(" {conjunction} "))
}

/// A depth-first search for the end. Where there is none, the first way into a loop.
fn happy_path(states: &[State], initial: &str) -> Vec<Step> {
    let by_name: HashMap<&str, &State> = states.iter().map(|it| (&*it.name, it)).collect();
    let mut seen = HashSet::from([initial]);
    let mut path: Vec<(&State, usize)> = Vec::from_iter(by_name.get(initial).map(|it| (*it, 0)));
    let mut endless = None;
    while let Some(&(state, option)) = path.last() {
        match way_on(state, option) {
            Some((END, ..)) => return steps(&path),
            Some((next, ..)) if seen.insert(next) && by_name.contains_key(next) => {
                path.push((by_name[next], 0));
                continue;
            }
            Some(_) => drop(endless.get_or_insert_with(|| steps(&path))),
            None => drop(path.pop()),
        }
        if let Some((_, option)) = path.last_mut() {
            *option += 1;
        }
    }
    endless.unwrap_or_default()
}

/// The state's ways on, leaving out runs, counted from 0.
fn way_on(state: &State, option: usize) -> Option<(&str, Option<&Send>, Option<&Receive>)> {
    let sends = state.sends.iter().filter(|send| !send.starts_run);
    let receives = state.receives.iter().filter(|it| it.run.is_none());
    let silent = state.joined.iter().chain(&state.finish);
    (sends.map(|it| (&*it.next, Some(it), None)))
        .chain(receives.map(|it| (&*it.next, None, Some(it))))
        .chain(silent.map(|next| (&**next, None, None)))
        .nth(option)
}

fn steps(path: &[(&State, usize)]) -> Vec<Step> {
    let step = |(number, &(state, option)): (usize, &(&State, usize))| {
        way_on(state, option).map(|(next, send, receive)| Step {
            number,
            next: next.to_owned(),
            state: state.clone(),
            send: send.cloned(),
            receive: receive.cloned(),
        })
    };
    (1..).zip(path).filter_map(step).collect()
}
