//! Turns any text into identifiers that are legal and distinct.

use std::collections::HashSet;

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};

use super::target::{Case, Language};

/// The names given out in one scope.
pub(super) struct Scope<'a> {
    language: &'a Language,
    taken: HashSet<String>,
}

impl<'a> Scope<'a> {
    pub fn new(language: &'a Language) -> Scope<'a> {
        Scope {
            language,
            taken: HashSet::new(),
        }
    }

    /// `noun` goes before text that is empty or starts with a digit, and after a reserved word.
    pub fn type_name(&mut self, text: &str, noun: &str) -> String {
        self.claim(Case::Pascal, text, noun)
    }

    pub fn member(&mut self, text: &str, noun: &str) -> String {
        self.claim(self.language.members, text, noun)
    }

    fn claim(&mut self, case: Case, text: &str, noun: &str) -> String {
        let mut name = spell(case, text, noun);
        if self.language.reserved.contains(&name) {
            name = spell(case, &format!("{name} {noun}"), noun);
        }
        let joint = if matches!(case, Case::Snake) { "_" } else { "" };
        let (stem, mut count) = (name.clone(), 1);
        while self.language.reserved.contains(&name) || !self.taken.insert(name.clone()) {
            count += 1;
            name = format!("{stem}{joint}{count}");
        }
        name
    }
}

pub(super) fn spell(case: Case, text: &str, noun: &str) -> String {
    let mut words = text.replace(|c: char| !c.is_ascii_alphanumeric(), " ");
    if !(words.trim_start()).starts_with(|c: char| c.is_ascii_alphabetic()) {
        words = format!("{noun} {words}");
    }
    match case {
        Case::Snake => words.to_snake_case(),
        Case::Camel => words.to_lower_camel_case(),
        Case::Pascal => words.to_upper_camel_case(),
    }
}

/// Paragraphs as short lines, with an empty one between them, and nothing that could end a comment's line.
pub(super) fn doc_lines(paragraphs: &[String]) -> Vec<String> {
    const WIDTH: usize = 80;
    let is_gap = |c: char| {
        let turns_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        c.is_whitespace() || c.is_control() || turns_text
    };
    let mut lines: Vec<String> = Vec::new();
    for paragraph in paragraphs {
        if !lines.is_empty() {
            lines.push(String::new());
        }
        let mut line = String::new();
        for word in paragraph.split(is_gap).filter(|word| !word.is_empty()) {
            if !line.is_empty() && line.len() + word.len() >= WIDTH {
                lines.push(std::mem::take(&mut line));
            }
            if !line.is_empty() {
                line.push(' ');
            }
            line.push_str(word);
        }
        lines.push(line);
    }
    lines
}
