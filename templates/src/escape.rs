//! Keeps a user's text as text in each generated language.

/// For the inside of a string literal.
pub fn rust_string(text: &str) -> String {
    text.escape_default().collect()
}

/// For the inside of a basic string, which reads the same in YAML.
pub fn toml_string(text: &str) -> String {
    replace_each(text, |c| match c {
        '"' | '\\' => Some(format!("\\{c}")),
        _ if c.is_control() => Some(format!("\\u{:04X}", u32::from(c))),
        _ => None,
    })
}

/// For the inside of a double-quoted string or a block comment, in JSON, TOML, Python or JavaScript.
pub fn quoted_or_commented(text: &str) -> String {
    toml_string(text).replace("*/", "*\\u002F")
}

/// For a line of a protocol, which may be a comment.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// For one line of a block comment. The C preprocessor reads it first, and joins lines at a `\`.
pub fn promela_comment(text: &str) -> String {
    replace_each(&one_line(text), |c| {
        (c == '\\').then(|| "\u{2216}".to_owned())
    })
    .replace("*/", "* /")
    .replace("/*", "/ *")
    .replace("??", "? ?")
}

/// For running text and table cells.
pub fn markdown(text: &str) -> String {
    replace_each(text, |c| match c {
        _ if "\\`*_[]<>|&~#".contains(c) => Some(format!("\\{c}")),
        _ if c.is_control() => Some(" ".to_owned()),
        _ => None,
    })
}

/// For HTML and XML, in text and in attributes. XML has no way to write a control character.
pub fn markup(text: &str) -> String {
    replace_each(text, |c| match c {
        '<' | '>' | '&' | '"' | '\'' => Some(format!("&#{};", u32::from(c))),
        '\n' | '\t' => None,
        _ if c.is_control() => Some(" ".to_owned()),
        _ => None,
    })
}

/// For the inside of a quoted Graphviz label, which also reads HTML's entities.
pub fn dot_string(text: &str) -> String {
    replace_each(text, |c| match c {
        '"' | '\\' => Some(format!("\\{c}")),
        '&' => Some("&amp;".to_owned()),
        _ => None,
    })
}

/// For the inside of a quoted Mermaid label, which also reads HTML, Markdown and directives.
pub fn mermaid_string(text: &str) -> String {
    replace_each(text, |c| {
        ("\"#%&<>`*_|\\$:;{}".contains(c)).then(|| format!("#{};", u32::from(c)))
    })
}

fn replace_each(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    let replaced = |c| replacement(c).unwrap_or_else(|| c.to_string());
    text.chars().map(replaced).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_a_toml_string() {
        assert_eq!(toml_string("é\"\\\n"), r#"é\"\\\u000A"#);
    }

    #[test]
    fn text_cannot_leave_a_markdown_cell() {
        assert_eq!(markdown("a|<b>\n_c_"), r"a\|\<b\> \_c\_");
    }
}
