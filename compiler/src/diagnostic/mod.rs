//! What the compiler has to say, as plain data that is rendered last.

mod render;

pub use render::{Colour, render, to_json};

use crate::source::Span;

/// A file with more errors than this is probably not what was meant, so checking stops.
pub const MAX_ERRORS: usize = 100;

/// A kind of diagnostic. Its `id` never changes meaning.
#[derive(Debug, PartialEq, Eq)]
pub struct Code {
    /// `E` for an error, `W` for a warning or `N` for a note, and then a number.
    pub id: &'static str,
    pub title: &'static str,
    /// What `sessc explain` prints: the rule, why it holds, and how to meet it.
    pub explanation: &'static str,
}

/// Declares a constant for each diagnostic code, and `CODES`, which lists them.
///
/// ```
/// sessc_compiler::codes! {
///     TOO_FAST = "E9001", "a rate of zero", "No message could pass. Allow at least one.";
/// }
/// assert_eq!(CODES[0], TOO_FAST);
/// ```
#[macro_export]
macro_rules! codes {
    ($($name:ident = $id:literal, $title:literal, $explanation:expr;)*) => {
        $(pub const $name: &$crate::diagnostic::Code = &$crate::diagnostic::Code {
            id: $id,
            title: $title,
            explanation: $explanation,
        };)*
        pub const CODES: &[&$crate::diagnostic::Code] = &[$($name),*];
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub span: Span,
    pub text: String,
}

/// Boxed, so that it is cheap to return as an error. It dereferences to its [`Details`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub code: &'static Code,
    pub message: String,
    pub primary: Label,
    pub related: Vec<Label>,
    /// The steps of a run that shows the fault.
    pub run: Vec<String>,
    pub notes: Vec<String>,
    pub help: Option<String>,
}

impl std::ops::Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Diagnostic {
    pub fn new(code: &'static Code, span: Span, message: impl Into<String>) -> Self {
        let text = String::new();
        Diagnostic(Box::new(Details {
            code,
            message: message.into(),
            primary: Label { span, text },
            related: Vec::new(),
            run: Vec::new(),
            notes: Vec::new(),
            help: None,
        }))
    }

    /// Sets the words under the primary span.
    pub fn label(mut self, text: impl Into<String>) -> Self {
        self.0.primary.text = text.into();
        self
    }

    /// Marks another place.
    pub fn related(mut self, span: Span, text: impl Into<String>) -> Self {
        let text = text.into();
        self.0.related.push(Label { span, text });
        self
    }

    pub fn run(mut self, steps: Vec<String>) -> Self {
        self.0.run = steps;
        self
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.0.notes.push(text.into());
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.0.help = Some(text.into());
        self
    }

    /// Adds "did you mean", if one of `known` is close to `written`.
    pub fn suggest<S: AsRef<str>>(self, written: &str, known: impl IntoIterator<Item = S>) -> Self {
        match closest(written, known) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    pub fn severity(&self) -> Severity {
        match self.code.id.as_bytes().first() {
            Some(b'W') => Severity::Warning,
            Some(b'N') => Severity::Note,
            _ => Severity::Error,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity() == Severity::Error
    }
}

/// The one of `known` that `written` is most likely a slip for.
pub fn closest<S: AsRef<str>>(written: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    const LONGEST_NAME: usize = 100;
    if written.len() > LONGEST_NAME {
        return None;
    }
    let allowed = (written.len() + 1) / 3;
    let lower = written.to_lowercase();
    let scored = known.into_iter().filter_map(|name| {
        let name = name.as_ref();
        if name == written || name.len().abs_diff(written.len()) > allowed {
            return None;
        }
        let distance = strsim::osa_distance(&lower, &name.to_lowercase());
        (distance <= allowed).then(|| (distance, name.to_owned()))
    });
    scored.min().map(|(_, name)| name)
}

/// Joins words as in "`a`, `b` or `c`".
pub fn list<S: AsRef<str>>(words: impl IntoIterator<Item = S>, conjunction: &str) -> String {
    let words: Vec<String> = words.into_iter().map(|w| w.as_ref().to_owned()).collect();
    match words.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} {conjunction} {last}", rest.join(", ")),
        None => String::new(),
    }
}
