//! The grammar of Thrift's IDL. Namespaces and annotations mean nothing on the wire, and are dropped.

use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Span};
use crate::syntax::tree::Name;
use crate::wires::codes::IDL;

/// Of types and of constants.
pub const MAX_NESTING: usize = 16;

type Parsed<T> = Result<T, Diagnostic>;

#[derive(Debug, Default)]
pub struct Document {
    pub includes: Vec<Name>,
    pub definitions: Vec<(Name, Definition)>,
}

#[derive(Debug)]
pub enum Definition {
    Constant(Constant),
    Typedef(Written),
    Enum(Vec<(i32, String)>),
    Struct {
        is_union: bool,
        fields: Vec<Field>,
    },
    Service {
        extends: Option<Name>,
        methods: Vec<Method>,
    },
}

/// A type as it was written.
#[derive(Clone, Debug)]
pub struct Written {
    pub name: Name,
    pub arguments: Vec<Written>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub id: i16,
    pub name: Name,
    pub required: bool,
    pub optional: bool,
    pub ty: Written,
    pub default: Option<Constant>,
}

#[derive(Debug)]
pub struct Method {
    pub name: Name,
    pub oneway: bool,
    pub returns: Option<Written>,
    pub arguments: Vec<Field>,
    pub throws: Vec<Field>,
}

#[derive(Clone, Debug)]
pub enum Constant {
    Integer(i64),
    Double(f64),
    Text(String),
    Named(Name),
    List(Vec<Constant>),
    Map(Vec<(Constant, Constant)>),
}

pub fn parse(file: FileId, text: &str) -> Parsed<Document> {
    let mut parser = Parser { file, text, at: 0 };
    let mut document = Document::default();
    while !parser.peek().text.is_empty() {
        parser.item(&mut document)?;
        parser.end_of_item()?;
    }
    Ok(document)
}

struct Parser<'a> {
    file: FileId,
    text: &'a str,
    at: usize,
}

impl Parser<'_> {
    fn item(&mut self, document: &mut Document) -> Parsed<()> {
        let opening = self.next();
        let definition = match opening.text.as_str() {
            "include" => return self.string().map(|name| document.includes.push(name)),
            "cpp_include" => return self.string().map(drop),
            "namespace" => {
                self.next();
                self.next();
                return Ok(());
            }
            "const" => {
                self.ty(0)?;
                let name = self.word()?;
                self.expect("=")?;
                (name, Definition::Constant(self.constant(0)?))
            }
            "typedef" => {
                let ty = self.ty(0)?;
                (self.word()?, Definition::Typedef(ty))
            }
            "enum" => (self.word()?, Definition::Enum(self.enumerators()?)),
            "struct" | "union" | "exception" => {
                let (name, is_union) = (self.word()?, opening.text == "union");
                self.take("xsd_all");
                let fields = self.fields("{", "}")?;
                (name, Definition::Struct { is_union, fields })
            }
            "service" => {
                let name = self.word()?;
                let extends = self.take("extends").then(|| self.word()).transpose()?;
                self.expect("{")?;
                let methods = self.until("}", Self::method)?;
                (name, Definition::Service { extends, methods })
            }
            _ => return Err(unexpected(&opening, "a definition")),
        };
        document.definitions.push(definition);
        Ok(())
    }

    fn enumerators(&mut self) -> Parsed<Vec<(i32, String)>> {
        self.expect("{")?;
        let mut last: i32 = -1;
        self.until("}", |parser| {
            let name = parser.word()?;
            last = match parser.take("=") {
                true => parser.integer("a 32-bit number")?,
                false => last.saturating_add(1),
            };
            Ok((last, name.text))
        })
    }

    fn method(&mut self) -> Parsed<Method> {
        let oneway = self.take("oneway") || self.take("async");
        let returns = (!self.take("void")).then(|| self.ty(0)).transpose()?;
        let (name, arguments) = (self.word()?, self.fields("(", ")")?);
        let throws = self.take("throws").then(|| self.fields("(", ")"));
        Ok(Method {
            name,
            oneway,
            returns,
            arguments,
            throws: throws.transpose()?.unwrap_or_default(),
        })
    }

    fn fields(&mut self, open: &str, close: &str) -> Parsed<Vec<Field>> {
        self.expect(open)?;
        let mut implied: i16 = 0;
        let mut ids = std::collections::BTreeSet::new();
        self.until(close, |parser| {
            let mut id = 0;
            if integer(&parser.peek().text).is_some() {
                id = parser.integer("a 16-bit id")?;
                parser.expect(":")?;
            }
            // Thrift numbers the fields that have no id downwards from -1.
            if id == 0 {
                implied = implied.saturating_sub(1);
                id = implied;
            }
            let (required, optional) = (parser.take("required"), parser.take("optional"));
            let ty = parser.ty(0)?;
            parser.take("&");
            let name = parser.word()?;
            if !ids.insert(id) {
                return Err(Diagnostic::new(
                    IDL,
                    name.span,
                    format!("two fields have the id {id}"),
                ));
            }
            let default = parser.take("=").then(|| parser.constant(0)).transpose()?;
            while parser.take("xsd_optional") || parser.take("xsd_nillable") {}
            Ok(Field {
                id,
                name,
                required,
                optional,
                ty,
                default,
            })
        })
    }

    fn ty(&mut self, depth: usize) -> Parsed<Written> {
        let name = self.word()?;
        check_depth(depth, name.span)?;
        let mut arguments = Vec::new();
        if matches!(&*name.text, "list" | "set" | "map") {
            self.cpp_type()?;
            self.expect("<")?;
            arguments.push(self.ty(depth + 1)?);
            if name.text == "map" {
                self.expect(",")?;
                arguments.push(self.ty(depth + 1)?);
            }
            self.expect(">")?;
            self.cpp_type()?;
        }
        self.annotations()?;
        Ok(Written { name, arguments })
    }

    fn cpp_type(&mut self) -> Parsed<Option<Name>> {
        self.take("cpp_type").then(|| self.string()).transpose()
    }

    fn constant(&mut self, depth: usize) -> Parsed<Constant> {
        let token = self.peek();
        check_depth(depth, token.span)?;
        if token.text.starts_with(['"', '\'']) {
            return Ok(Constant::Text(self.string()?.text));
        }
        self.next();
        match token.text.as_str() {
            "[" => (self.until("]", |parser| parser.constant(depth + 1))).map(Constant::List),
            "{" => {
                let entries = self.until("}", |parser| {
                    let key = parser.constant(depth + 1)?;
                    parser.expect(":")?;
                    Ok((key, parser.constant(depth + 1)?))
                });
                entries.map(Constant::Map)
            }
            "true" => Ok(Constant::Integer(1)),
            "false" => Ok(Constant::Integer(0)),
            text if is_word(text) => Ok(Constant::Named(token)),
            text => (integer(text).map(Constant::Integer))
                .or(text.parse().ok().map(Constant::Double))
                .ok_or_else(|| unexpected(&token, "a value")),
        }
    }

    fn until<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            self.end_of_item()?;
        }
        Ok(items)
    }

    fn end_of_item(&mut self) -> Parsed<()> {
        self.annotations()?;
        let _optional = self.take(",") || self.take(";");
        Ok(())
    }

    fn annotations(&mut self) -> Parsed<()> {
        if self.take("(") {
            while !self.take(")") {
                self.word()?;
                self.take("=").then(|| self.string()).transpose()?;
                let _optional = self.take(",") || self.take(";");
            }
        }
        Ok(())
    }

    fn word(&mut self) -> Parsed<Name> {
        let token = self.next();
        match is_word(&token.text) {
            true => Ok(token),
            false => Err(unexpected(&token, "a name")),
        }
    }

    fn integer<T: TryFrom<i64>>(&mut self, what: &str) -> Parsed<T> {
        let token = self.next();
        (integer(&token.text).and_then(|n| n.try_into().ok()))
            .ok_or_else(|| unexpected(&token, what))
    }

    fn string(&mut self) -> Parsed<Name> {
        let token = self.next();
        let unquoted = |quote| token.text.strip_prefix(quote)?.strip_suffix(quote);
        let inside = unquoted('"').or(unquoted('\''));
        let mut characters = inside
            .ok_or_else(|| unexpected(&token, "a string"))?
            .chars();
        let mut text = String::new();
        while let Some(character) = characters.next() {
            text.push(
                match (character == '\\').then(|| characters.next()).flatten() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    escaped => escaped.unwrap_or(character),
                },
            );
        }
        Ok(Name { text, ..token })
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        match self.take(text) {
            true => Ok(()),
            false => Err(unexpected(&self.peek(), &format!("`{text}`"))),
        }
    }

    fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek().text == text;
        if is_next {
            self.next();
        }
        is_next
    }

    fn next(&mut self) -> Name {
        let token = self.peek();
        self.at = token.span.end as usize;
        token
    }

    /// The next token, which is empty at the end of the file.
    fn peek(&mut self) -> Name {
        let rest = skip_comments(&self.text[self.at..]);
        self.at = self.text.len() - rest.len();
        let is_part = |c: char| c.is_ascii_alphanumeric() || "_.+-".contains(c);
        let length = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let mut escaped = false;
                let end = rest[1..].find(|c| {
                    let ends = c == '\n' || c == quote && !escaped;
                    escaped = c == '\\' && !escaped;
                    ends
                });
                end.map_or(1, |end| end + 2)
            }
            Some(first) if is_part(first) => rest.find(|c| !is_part(c)).unwrap_or(rest.len()),
            first => first.map_or(0, char::len_utf8),
        };
        let (file, start, end) = (self.file, self.at as u32, (self.at + length) as u32);
        Name {
            text: rest[..length].into(),
            span: Span { file, start, end },
        }
    }
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if text.starts_with('#') || text.starts_with("//") {
            text = text.find('\n').map_or("", |end| &text[end..]);
        } else if let Some((_, after)) = text.strip_prefix("/*").and_then(|t| t.split_once("*/")) {
            text = after;
        } else {
            return text;
        }
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn integer(text: &str) -> Option<i64> {
    match text.split_once("0x") {
        Some((sign @ ("" | "+" | "-"), digits)) => {
            i64::from_str_radix(&[sign, digits].concat(), 16).ok()
        }
        _ => text.parse().ok(),
    }
}

pub fn check_depth(depth: usize, span: Span) -> Parsed<()> {
    match depth > MAX_NESTING {
        true => {
            let message =
                format!("this refers to itself, or is nested more than {MAX_NESTING} deep");
            Err(Diagnostic::new(IDL, span, message))
        }
        false => Ok(()),
    }
}

fn unexpected(token: &Name, wanted: &str) -> Diagnostic {
    let message = match token.text.trim() {
        "" => format!("expected {wanted}, but the file ends"),
        found => format!("expected {wanted}, found `{found}`"),
    };
    Diagnostic::new(IDL, token.span, message)
}
