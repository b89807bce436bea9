//! What the template is given. Code in it is made of [`Names`], numbers and operators only.

use std::collections::HashSet;

use serde::Serialize;

#[derive(Serialize)]
pub struct Model {
    pub title: String,
    pub file: String,
    /// What the model leaves out, in words.
    pub gaps: Vec<String>,
    pub labels: Vec<String>,
    /// There are few enough labels for an `mtype`.
    pub is_enumerated: bool,
    pub label_type: &'static str,
    pub texts: Vec<Text>,
    pub queues: Vec<Queue>,
    pub globals: Vec<Variable>,
    pub may_cut: bool,
    pub processes: Vec<Process>,
    pub broken_at_start: Vec<String>,
    pub properties: Vec<Property>,
    /// The bytes that Spin needs to be fair to this many processes.
    pub fairness: usize,
    /// The bytes of one state, if Spin must be told to make room for them.
    pub state_size: Option<usize>,
}

/// A string, which the model knows by a number.
#[derive(Clone, Serialize)]
pub struct Text {
    pub name: String,
    pub number: usize,
    pub text: String,
}

#[derive(Clone, Serialize)]
pub struct Queue {
    pub name: String,
    pub size: usize,
    /// The numbers of the fields that go with each label.
    pub columns: Vec<usize>,
    pub is_channel: bool,
    /// Its ends do nothing with it but send and receive in order, so Spin may reorder their steps.
    pub is_exclusive: bool,
}

#[derive(Clone, Serialize)]
pub struct Variable {
    #[serde(rename = "type")]
    pub ty: &'static str,
    pub name: String,
    pub initial: String,
}

#[derive(Serialize)]
pub struct Process {
    pub role: String,
    pub name: String,
    /// The channels that only it reads or writes, which Spin's reduction builds on.
    pub exclusive: Vec<String>,
    pub locals: Vec<Variable>,
    pub opening: Vec<String>,
    pub blocks: Vec<Block>,
}

#[derive(Serialize)]
pub struct Block {
    pub label: String,
    pub steps: Vec<Step>,
}

/// It is atomic, and its first statement says whether it can be taken.
#[derive(Default, PartialEq, Eq, Hash, Clone, Serialize)]
pub struct Step {
    pub comment: String,
    pub before: Vec<String>,
    pub observers: Vec<Observer>,
    pub after: Vec<String>,
    pub next: String,
}

/// Code that is there only while one response property is being checked.
#[derive(PartialEq, Eq, Hash, Clone, Serialize)]
pub struct Observer {
    pub flag: String,
    pub code: String,
}

#[derive(Serialize)]
pub struct Property {
    pub name: String,
    pub flag: String,
    pub claim: String,
    pub variables: Vec<Variable>,
    pub formula: String,
}

impl Model {
    pub fn with_state_size(mut self) -> Model {
        const USUAL_ROOM: usize = 1024;
        // Nothing takes more than a word, and each part has a header of a few.
        const HEADER: usize = 4;
        let queues = (self.queues.iter()).map(|it| it.size * (1 + it.columns.len()));
        let processes = self.processes.iter().map(|it| it.locals.len());
        let properties = self.properties.iter().map(|it| it.variables.len());
        let globals = [self.globals.len(), self.fairness];
        let parts = queues.chain(processes).chain(properties).chain(globals);
        let bytes = size_of::<i32>() * parts.map(|words| words + HEADER).sum::<usize>();
        self.state_size = (bytes > USUAL_ROOM).then_some(bytes);
        self
    }
}

impl Variable {
    pub fn zero(ty: &'static str, name: impl Into<String>) -> Variable {
        Variable {
            ty,
            name: name.into(),
            initial: "0".to_owned(),
        }
    }
}

/// Hands out identifiers. Each has a prefix, so none is a word of Promela or of C.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn make(&mut self, prefix: &str, parts: &[&str]) -> String {
        const LONGEST_PART: usize = 40;
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let parts = parts
            .iter()
            .map(|part| String::from_iter(part.chars().take(LONGEST_PART).map(plain)));
        let stem = format!("{prefix}_{}", Vec::from_iter(parts).join("_"));
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.0.insert(name.clone()) {
            count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}
