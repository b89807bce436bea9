//! Random protocols with guards, deadlines and blocks, and small changes to them.
//!
//! Each decision is drawn from the seed and its place in the tree, so that a mutant can draw one or
//! two again and keep all the others.

use std::hash::{DefaultHasher, Hash, Hasher};

pub fn draw(key: impl Hash, below: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (hasher.finish() % below as u64) as usize
}

pub const ROLES: [&str; 3] = ["A", "B", "C"];

pub struct Writer {
    seed: usize,
    roles: usize,
    /// Decisions that are drawn again, each with what makes it differ.
    changed: Vec<(String, usize)>,
    drawn: Vec<String>,
}

impl Writer {
    pub fn new(seed: usize) -> Writer {
        Writer {
            seed,
            roles: 2 + seed % 2,
            changed: Vec::new(),
            drawn: Vec::new(),
        }
    }

    /// Call it after [`Writer::text`].
    pub fn mutant(&self, number: usize) -> Writer {
        let change = |index: usize| {
            let place = &self.drawn[draw((self.seed, number, index), self.drawn.len())];
            (place.clone(), 1 + draw((self.seed, number, place), 60))
        };
        Writer {
            changed: (0..1 + number % 3).map(change).collect(),
            ..Writer::new(self.seed)
        }
    }

    fn pick(&mut self, place: &str, what: &str, below: usize) -> usize {
        let key = format!("{place} {what}");
        let shift = self
            .changed
            .iter()
            .find(|it| it.0 == key)
            .map_or(0, |it| it.1);
        let value = (draw((self.seed, &key), below) + shift) % below;
        self.drawn.push(key);
        value
    }

    pub fn text(&mut self) -> String {
        let roles = Vec::from_iter(
            ROLES[..self.roles]
                .iter()
                .map(|role| format!("role {role}")),
        );
        format!(
            "use concurrency, refinements, timing;\ntolerance 0s;\nglobal protocol P({}) {{\n\
             var n: int = {};\nopen(base: int) from A to {} reset t;\n{}}}\n",
            roles.join(", "),
            self.pick("", "initial", 2),
            ROLES[1..self.roles].join(", "),
            self.block("m", 1, 0),
        )
    }

    fn peer(&mut self, place: &str, from: usize) -> usize {
        (from + 1 + draw((self.seed, place), self.roles - 1)) % self.roles
    }

    fn message(&mut self, place: &str, from: usize, to: usize) -> String {
        let guard = match self.pick(place, "guard", 10) {
            kind @ ..6 => {
                let test = ["x >", "x <=", "x - base <=", "x + n <=", "n <", "x !="][kind];
                format!(" where {test} {}", 1 + self.pick(place, "bound", 3))
            }
            _ => String::new(),
        };
        let sets = [" set n = n + 1", " set n = x", " reset t"].get(self.pick(place, "effect", 8));
        let time = match self.pick(place, "time", 9) {
            kind @ ..3 => {
                let (test, least) = [("within", 1), ("when t <=", 4), ("when t >=", 1)][kind];
                format!(" {test} {}s", least + self.pick(place, "limit", 3))
            }
            _ => String::new(),
        };
        let (from, to, sets) = (ROLES[from], ROLES[to], sets.unwrap_or(&""));
        format!("{place}(x: int) from {from} to {to}{guard}{sets}{time};\n")
    }

    /// `from` sends first.
    fn block(&mut self, place: &str, from: usize, depth: usize) -> String {
        let to = self.peer(place, from);
        let [a, b] = ["a", "b"].map(|name| format!("{place}{name}"));
        let kind = match depth {
            0 => 1 + draw((self.seed, "top"), 6),
            1 | 2 => self.pick(place, "kind", 5),
            _ => 0,
        };
        match kind {
            0 => String::new(),
            1 => self.message(&a, from, to) + &self.block(&a, to, depth + 1),
            2 => self.message(&a, from, to) + &self.block(&a, from, depth + 1),
            3 | 4 => self.choice(place, from, to, depth, kind == 4),
            5 => {
                let run = self.message(&a, from, to) + &self.message(&b, to, from);
                let awaits = [";", " after runs;"][self.pick(place, "awaits", 2)];
                let last = self
                    .message(&format!("{place}c"), from, to)
                    .replace(';', awaits);
                format!("many {{\n{run}}}\n{last}")
            }
            _ => {
                let [one, other] = [&a, &b].map(|place| {
                    self.message(place, from, to) + &self.message(&format!("{place}r"), to, from)
                });
                let last = self.message(&format!("{place}c"), from, to);
                format!("par {{\n{one}}} and {{\n{other}}}\n{last}")
            }
        }
    }

    fn choice(&mut self, place: &str, from: usize, to: usize, depth: usize, loops: bool) -> String {
        let mut branches = Vec::new();
        for name in ["a", "b", "c"] {
            let place = format!("{place}{name}");
            if name != "a" && self.pick(&place, "absent", 3) == 0 {
                continue;
            }
            let mut branch = self.message(&place, from, to);
            if self.roles == 3 && self.pick(&place, "untold", 4) > 0 {
                let teller = [from, to][self.pick(&place, "teller", 2)];
                branch += &self.message(&format!("{place}t"), teller, 3 - from - to);
            }
            branch += &match loops && name == "a" {
                true => format!("continue L{depth};\n"),
                false => self.block(&place, to, depth + 1),
            };
            branches.push(format!("{{\n{branch}}}"));
        }
        if self.pick(place, "may stop", 5) == 0 {
            branches.push("{ }".to_owned());
        }
        format!(
            "rec L{depth} {{ choice at {} {} }}\n",
            ROLES[from],
            branches.join(" or ")
        )
    }
}
