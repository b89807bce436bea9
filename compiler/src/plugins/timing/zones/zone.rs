//! Sets of clock readings, as bounds on the differences between clocks.
//!
//! Time is in whole nanoseconds, as in a proxy, so no bound needs to be strict.

/// Clock 0 always reads zero.
pub(super) type Clock = usize;

const UNBOUNDED: i128 = i128::MAX / 4;

/// `left - right <= most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Limit {
    pub left: Clock,
    pub right: Clock,
    pub most: i128,
}

impl Limit {
    pub fn is_deadline(&self) -> bool {
        self.right == 0
    }

    fn opposite(self) -> Limit {
        Limit {
            left: self.right,
            right: self.left,
            most: -self.most - 1,
        }
    }
}

/// The readings from which waiting leads into `window`.
pub(super) fn approach(window: &[Limit]) -> Vec<Limit> {
    let (deadlines, openings): (Vec<Limit>, Vec<Limit>) =
        window.iter().partition(|limit| limit.is_deadline());
    let in_time = deadlines.iter().flat_map(|deadline| {
        openings.iter().map(|opening| Limit {
            left: deadline.left,
            right: opening.right,
            most: deadline.most + opening.most,
        })
    });
    in_time.chain(deadlines.iter().copied()).collect()
}

/// Never empty, and every bound is as tight as the others allow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Zone {
    clocks: usize,
    bounds: Vec<i128>,
}

fn sum(a: i128, b: i128) -> i128 {
    if a == UNBOUNDED || b == UNBOUNDED {
        UNBOUNDED
    } else {
        a + b
    }
}

impl Zone {
    /// `clocks` counts clock 0.
    pub fn at_zero(clocks: usize) -> Zone {
        let bounds = vec![0; clocks * clocks];
        Zone { clocks, bounds }
    }

    pub fn size(&self) -> usize {
        self.bounds.len()
    }

    fn get(&self, left: Clock, right: Clock) -> i128 {
        self.bounds[left * self.clocks + right]
    }

    fn set(&mut self, left: Clock, right: Clock, most: i128) {
        self.bounds[left * self.clocks + right] = most;
    }

    pub fn least(&self, clock: Clock) -> i128 {
        -self.get(0, clock)
    }

    pub fn includes(&self, other: &Zone) -> bool {
        self.bounds
            .iter()
            .zip(&other.bounds)
            .all(|(own, other)| own >= other)
    }

    /// The part within all of `limits`, if there is one.
    pub fn within<'l>(mut self, limits: impl IntoIterator<Item = &'l Limit>) -> Option<Zone> {
        for &Limit { left, right, most } in limits {
            if sum(self.get(right, left), most) < 0 {
                return None;
            }
            if most < self.get(left, right) {
                for (a, b) in self.pairs() {
                    let through = sum(sum(self.get(a, left), most), self.get(right, b));
                    self.set(a, b, through.min(self.get(a, b)));
                }
            }
        }
        Some(self)
    }

    /// The parts that break at least one of `limits`.
    pub fn outside(self, limits: &[Limit]) -> Vec<Zone> {
        let part = |at: usize| {
            self.clone()
                .within(&limits[..at])?
                .within([&limits[at].opposite()])
        };
        (0..limits.len()).filter_map(part).collect()
    }

    pub fn reset(&mut self, clock: Clock) {
        for other in 0..self.clocks {
            self.set(clock, other, self.get(0, other));
            self.set(other, clock, self.get(other, 0));
        }
        self.set(clock, clock, 0);
    }

    /// Lets `clock` read anything.
    pub fn free(&mut self, clock: Clock) {
        for other in (0..self.clocks).filter(|other| *other != clock) {
            self.set(clock, other, UNBOUNDED);
            self.set(other, clock, self.get(other, 0));
        }
    }

    pub fn let_time_pass(&mut self) {
        (1..self.clocks).for_each(|clock| self.set(clock, 0, UNBOUNDED));
    }

    /// Forgets how far each clock is past the largest constant that it is compared with. This
    /// leaves finitely many zones, and no guard can tell.
    pub fn widen(&mut self, largest: &[i128]) {
        let before = self.bounds.clone();
        for (a, b) in self.pairs().filter(|(a, b)| a != b) {
            let most = self.get(a, b);
            self.set(
                a,
                b,
                if most > largest[a] {
                    UNBOUNDED
                } else {
                    most.max(-largest[b] - 1)
                },
            );
        }
        if before != self.bounds {
            for through in 0..self.clocks {
                for (a, b) in self.pairs() {
                    self.set(
                        a,
                        b,
                        self.get(a, b)
                            .min(sum(self.get(a, through), self.get(through, b))),
                    );
                }
            }
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (Clock, Clock)> + use<> {
        let clocks = self.clocks;
        (0..clocks).flat_map(move |a| (0..clocks).map(move |b| (a, b)))
    }
}
