//! Makes a schema's names, which can be any text, into a protocol's.

use std::collections::HashSet;

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};

/// A guard could not read a field of such a name.
const LITERALS_AND_OPERATORS: [&str; 4] = ["true", "false", "null", "in"];
/// A wire gives these a meaning where a field or a label could stand.
const WIRE_WORDS: [&str; 3] = ["session", "retry", "connection"];

/// Parts of a name that mark a credential.
const SECRET_WORDS: [&str; 17] = [
    "apikey",
    "authorization",
    "credential",
    "credentials",
    "cvc",
    "cvv",
    "iban",
    "jwt",
    "otp",
    "passphrase",
    "passwd",
    "password",
    "pin",
    "pwd",
    "secret",
    "ssn",
    "token",
];
const SECRET_PAIRS: [[&str; 2]; 5] = [
    ["access", "key"],
    ["account", "number"],
    ["api", "key"],
    ["card", "number"],
    ["private", "key"],
];

/// Hands out names that differ by more than case and `_`, since JSON takes `a_b` for `aB`.
#[derive(Default)]
pub struct Namespace(HashSet<String>);

impl Namespace {
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut number = 1;
        while !self.0.insert(name.replace('_', "").to_ascii_lowercase()) {
            number += 1;
            name = format!("{wanted}{number}");
        }
        name
    }
}

pub fn protocol(text: &str) -> String {
    usable(ascii(text).to_upper_camel_case(), "Api")
}

pub fn label(text: &str) -> String {
    usable(ascii(text).to_lower_camel_case(), "call")
}

/// A name that will do is kept, so that it needs no mapping.
pub fn field(text: &str) -> String {
    match is_word(text) {
        true => usable(text.to_owned(), "field"),
        false => usable(ascii(text).to_snake_case(), "field"),
    }
}

/// Whether it can follow a dot.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !LITERALS_AND_OPERATORS.contains(&text)
}

pub fn suggests_secret(name: &str) -> bool {
    let name = name.to_snake_case();
    let words: Vec<&str> = name.split('_').collect();
    words.iter().any(|word| SECRET_WORDS.contains(word))
        || SECRET_PAIRS
            .iter()
            .any(|pair| words.windows(2).any(|two| two == pair))
}

/// Whether it looks like what relates one call to another.
pub fn suggests_key(name: &str) -> bool {
    let name = name.to_snake_case();
    matches!(name.rsplit('_').next(), Some("id" | "status" | "state"))
}

/// A string literal, for a wire or an expression.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn ascii(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), " ")
}

fn usable(name: String, fallback: &str) -> String {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        format!("{fallback}{name}")
    } else if !is_word(&name) || WIRE_WORDS.contains(&&*name) {
        name + "_"
    } else {
        name
    }
}
