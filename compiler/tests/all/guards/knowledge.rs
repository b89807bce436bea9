//! Random protocols against an interpreter that sees everything. No monitor may object to a run
//! that keeps to every guard and bound, and a sender's must object to one that does not.

use std::collections::HashMap;

use super::support::{Dice, Monitors, NONE, check, codes_of};

const ROLES: [&str; 3] = ["A", "B", "C"];

/// Each claim is a field that must equal a value, or a clock's reading, exactly.
#[derive(Default)]
struct Message {
    label: String,
    from: usize,
    to: usize,
    brings: Option<&'static str>,
    sets: Option<(&'static str, &'static str)>,
    resets: bool,
    claims: Option<&'static str>,
}

enum Statement {
    Message(Message),
    Choice(usize, [Vec<Statement>; 2]),
    /// Runs the first block, and then either goes round again or leaves by the second.
    Loop(Vec<Statement>, usize, [Vec<Statement>; 2]),
}

fn message(dice: &mut Dice, labels: &mut usize, from: usize, to: usize) -> Statement {
    *labels += 1;
    let brings = *dice.pick(&[None, None, Some("x")]);
    Statement::Message(Message {
        label: format!("m{labels}"),
        from,
        to,
        brings,
        sets: *dice.pick(&[
            None,
            None,
            None,
            Some(("n", "x")),
            Some(("n", "n")),
            Some(("n", "one")),
        ]),
        resets: dice.below(4) == 0,
        claims: *dice.pick(&[
            None,
            None,
            None,
            None,
            Some("x"),
            Some("n"),
            Some("t"),
            Some("within"),
        ]),
    })
}

fn block(dice: &mut Dice, labels: &mut usize, depth: usize) -> Vec<Statement> {
    let statement = |_| {
        let (from, offset) = (dice.below(3), 1 + dice.below(2));
        let kind = if depth == 0 { 0 } else { dice.below(4) };
        if kind < 2 {
            return message(dice, labels, from, (from + offset) % 3);
        }
        let branches = [(); 2].map(|()| {
            let told = [offset, 3 - offset].map(|to| message(dice, labels, from, (from + to) % 3));
            Vec::from_iter(
                told.into_iter()
                    .chain(block(dice, labels, depth - 1).into_iter().take(1)),
            )
        });
        match kind {
            2 => Statement::Choice(from, branches),
            _ => Statement::Loop(block(dice, labels, depth - 1), from, branches),
        }
    };
    (0..2).map(statement).collect()
}

fn each_message(block: &mut [Statement], visit: &mut dyn FnMut(&mut Message)) {
    for statement in block {
        match statement {
            Statement::Message(message) => visit(message),
            Statement::Choice(_, branches) => {
                branches.iter_mut().for_each(|b| each_message(b, visit))
            }
            Statement::Loop(body, _, branches) => {
                [body]
                    .into_iter()
                    .chain(branches)
                    .for_each(|b| each_message(b, visit));
            }
        }
    }
}

fn write(block: &[Statement]) -> String {
    let statement = |statement: &Statement| match statement {
        Statement::Message(m) => {
            let claim = match m.claims {
                None => String::new(),
                Some("t") => " when t >= v * 1s && t <= v * 1s".into(),
                Some("within") => " within v * 1s".into(),
                Some(name) => format!(" where v == {name}"),
            };
            let set = m.sets.map_or(String::new(), |(name, from)| {
                format!(" set {name} = {from} + 1")
            });
            let (field, reset) = (
                if m.brings.is_some() { ", x: int" } else { "" },
                if m.resets { " reset t" } else { "" },
            );
            format!(
                "{}(v: int{field}) from {} to {}{claim}{set}{reset};\n",
                m.label, ROLES[m.from], ROLES[m.to]
            )
        }
        Statement::Choice(at, [a, b]) => format!(
            "choice at {} {{\n{}}} or {{\n{}}}\n",
            ROLES[*at],
            write(a),
            write(b)
        ),
        Statement::Loop(body, at, [a, b]) => {
            format!(
                "rec L {{\n{}choice at {} {{\n{}continue L; }} or {{\n{}}} }}\n",
                write(body),
                ROLES[*at],
                write(a),
                write(b)
            )
        }
    };
    block.iter().map(statement).collect()
}

#[derive(Default)]
struct Run {
    now: i64,
    values: HashMap<&'static str, i64>,
    last_event: [i64; 3],
    lines: Vec<String>,
    /// A wrong line for some place in the run, and the objection that it must draw.
    faults: Vec<(usize, String, String)>,
}

impl Run {
    fn follow(&mut self, dice: &mut Dice, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Message(message) => self.send(dice, message),
                Statement::Choice(_, branches) => {
                    let branch = dice.pick(branches);
                    self.follow(dice, branch);
                }
                Statement::Loop(body, _, [again, leave]) => {
                    for _ in 0..dice.below(3) {
                        self.follow(dice, body);
                        self.follow(dice, again);
                    }
                    self.follow(dice, body);
                    self.follow(dice, leave);
                }
            }
        }
    }

    fn send(&mut self, dice: &mut Dice, m: &Message) {
        self.now += 1 + dice.below(3) as i64;
        self.values
            .extend(m.brings.map(|name| (name, dice.below(1000) as i64)));
        let claimed = match m.claims {
            None => 0,
            Some("t") => self.now - self.values["t"],
            Some("within") => self.now - self.last_event[m.from],
            Some(name) => self.values[name],
        };
        let line = |v| {
            format!(
                r#"{} {} {{"v": {v}, "x": {}}}"#,
                self.now, m.label, self.values["x"]
            )
        };
        let objection = format!("{}:{}", ROLES[m.from], m.label);
        self.faults.extend(
            m.claims
                .map(|_| (self.lines.len(), line(claimed - 1), objection)),
        );
        self.lines.push(line(claimed));
        self.values
            .extend(m.sets.map(|(name, from)| (name, self.values[from] + 1)));
        self.values.extend(m.resets.then_some(("t", self.now)));
        (self.last_event[m.from], self.last_event[m.to]) = (self.now, self.now);
    }
}

#[test]
fn no_monitor_misjudges_a_run_of_a_random_protocol() {
    let (mut dice, mut compiled, mut faults) = (Dice::new(3), 0, 0);
    for _ in 0..150 {
        let mut body = block(&mut dice, &mut 0, 2);
        let source = |body: &[Statement]| {
            format!(
                "use refinements, timing; tolerance 0s; global protocol P(role A, role B, role C) {{
                 var n: int = 0; var one: int = 1; start(x: int) from A to B, C reset t;\n{}}}",
                write(body)
            )
        };
        // Takes out the claims that their senders cannot know.
        let (text, checked) = (source(&body), check(&source(&body)));
        let refused = checked
            .diagnostics
            .iter()
            .filter(|found| matches!(found.code.id, "E0520" | "E0603"));
        let lines = Vec::from_iter(refused.map(|found| {
            text[..found.primary.span.start as usize]
                .lines()
                .last()
                .unwrap()
        }));
        each_message(&mut body, &mut |m| {
            m.claims.take_if(|_| {
                lines
                    .iter()
                    .any(|line| line.starts_with(&format!("{}(", m.label)))
            });
        });
        let checked = check(&source(&body));
        if checked.has_errors() {
            assert!(
                codes_of(&checked)
                    .iter()
                    .all(|code| !code.starts_with("E05") && !code.starts_with("E06")),
                "{}",
                source(&body)
            );
            continue;
        }
        compiled += 1;
        let monitors = Monitors::from(&checked);
        for _ in 0..4 {
            let mut run = Run::default();
            run.values
                .extend([("n", 0), ("one", 1), ("x", 0), ("t", 0)]);
            run.lines.push("0 start".into());
            run.follow(&mut dice, &body);
            assert_eq!(
                monitors.play(&run.lines),
                NONE,
                "{}\n{:#?}",
                source(&body),
                run.lines
            );
            if !run.faults.is_empty() {
                let (at, line, objection) = dice.pick(&run.faults);
                let objections =
                    monitors.play(&[&run.lines[..*at], std::slice::from_ref(line)].concat());
                assert!(
                    objections.contains(objection),
                    "{}\n{:#?}\n{line}",
                    source(&body),
                    run.lines
                );
                faults += 1;
            }
        }
    }
    assert!(
        compiled > 75 && faults > 150,
        "{compiled} compiled, {faults} faults"
    );
}
