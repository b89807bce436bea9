//! Reaching definitions.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::{Flow, Point, Step};
use crate::graph::RegionId;
use crate::progress::{self, Progress};
use crate::syntax::tree::RegionKind;

/// The points that can have been the last to set something.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    pub points: BTreeSet<Point>,
    /// On some path nothing has set it.
    pub may_be_unset: bool,
}

/// How far back a search goes from inside a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// On to what came before the run started.
    Session,
    Run,
}

/// Picks the points that set something.
type Sets<'a> = &'a dyn Fn(&Flow, Point) -> bool;

/// Earlier answers about one thing. A search ends where it meets one.
pub(super) type Found = HashMap<Point, Rc<Sources>>;

struct Search<'a> {
    flow: &'a Flow<'a>,
    found: &'a Found,
    sets: Sets<'a>,
    reach: Reach,
}

impl Flow<'_> {
    /// Of the points that `sets` picks, those that can be the last before `point`. Answers are
    /// remembered under `key`, so one key must always come with the same `sets` and `reach`.
    ///
    /// What a run sets is its own: it is never a source for what follows outside the run.
    pub fn sources(&mut self, key: &str, point: Point, reach: Reach, sets: Sets) -> Rc<Sources> {
        progress::report(Progress::Working);
        // The branches of a choice ask the same question, so it is remembered at their node.
        let point = match *self.before(point) {
            [node] if matches!(self.step(node), Step::Stand(_)) => node,
            _ => point,
        };
        let mut found = self.found.remove(key).unwrap_or_default();
        let sources = found.get(&point).cloned().unwrap_or_else(|| {
            let search = Search {
                flow: self,
                found: &found,
                sets,
                reach,
            };
            let mut sources = Sources::default();
            sources.may_be_unset = search.back_from(vec![point], None, &mut sources.points);
            Rc::new(sources)
        });
        found.insert(point, sources.clone());
        self.found.insert(key.to_owned(), found);
        sources
    }

    /// As [`Flow::sources`] for a name that protocols may share by chance. If the protocol in which
    /// `point` stands sets it on every path, others that it calls or is called by do not count.
    /// That protocol's name is then returned too.
    pub fn sources_by_name(
        &mut self,
        key: &str,
        point: Point,
        sets: Sets,
    ) -> (Rc<Sources>, Option<String>) {
        let graph = self.graph;
        if graph.scopes.len() > 1 {
            let own = &graph[self.scope(point)].protocol;
            let sets_here =
                |flow: &Flow, at| sets(flow, at) && graph[flow.scope(at)].protocol == *own;
            let sources = self.sources(&format!("{own} {key}"), point, Reach::Session, &sets_here);
            if !sources.may_be_unset {
                return (sources, Some(own.clone()));
            }
        }
        (self.sources(key, point, Reach::Session, sets), None)
    }
}

impl Search<'_> {
    /// Adds the sources of `pending` to `points`, and says whether a path goes back to the start
    /// with none. With `branch`, that means the start of this branch.
    fn back_from(
        &self,
        mut pending: Vec<Point>,
        branch: Option<RegionId>,
        points: &mut BTreeSet<Point>,
    ) -> bool {
        let (flow, mut unset) = (self.flow, false);
        let mut seen = HashSet::new();
        while let Some(point) = pending.pop() {
            if !seen.insert(point) {
                continue;
            }
            if let (Some(known), None) = (self.found.get(&point), branch) {
                points.extend(&known.points);
                unset |= known.may_be_unset;
                continue;
            }
            match flow.step(point) {
                Step::Start if self.stops_at(point, branch) => unset = true,
                Step::Stand(node) if !flow.graph[node].forks.is_empty() => {
                    let mut all_silent = true;
                    for inner in &flow.graph[node].forks {
                        let ends = flow.ends[inner.index()].clone();
                        all_silent &= self.back_from(ends, Some(*inner), points);
                    }
                    pending.extend(all_silent.then(|| flow.arrivals[node.index()]));
                }
                _ => {
                    for earlier in flow.before(point) {
                        if (self.sets)(flow, *earlier) {
                            points.insert(*earlier);
                        } else {
                            pending.push(*earlier);
                        }
                    }
                }
            }
        }
        unset
    }

    fn stops_at(&self, start: Point, branch: Option<RegionId>) -> bool {
        let region = self.flow.region(start);
        let is_run = self.flow.graph[region].kind == Some(RegionKind::Runs);
        self.flow.before(start).is_empty()
            || Some(region) == branch
            || is_run && self.reach == Reach::Run
    }
}
