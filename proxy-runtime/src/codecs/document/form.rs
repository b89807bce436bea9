//! Query strings and forms. In a form, `a[b]` is the member `b` of `a`, and `a[]` an item of `a`.

use std::collections::BTreeMap;

use memchr::memmem;
use percent_encoding::percent_decode;

use super::{MAX_DEPTH, MAX_VALUES, Members, Node};
use crate::sessions::Fault;

type Pair = (String, Vec<u8>);

pub fn query(query: &str) -> Node {
    let members = pairs(query.as_bytes()).map(|(name, value)| (name, Node::text(value)));
    element(members.collect())
}

pub fn parse(body: &[u8]) -> Result<Node, Fault> {
    nest(pairs(body).take(MAX_VALUES + 1).collect())
}

pub fn multipart(body: &[u8], content_type: &[u8]) -> Result<Node, Fault> {
    let broken = |cause: &str| Fault::Unreadable(format!("the body is not a form: {cause}"));
    let boundary = parameter(content_type, "boundary");
    let boundary = boundary.ok_or_else(|| broken("its type needs exactly one boundary"))?;
    let delimiter = [b"--", boundary].concat();
    let mut starts = memmem::find_iter(body, &delimiter).peekable();
    let mut fields = Vec::new();
    while let Some(start) = starts.next() {
        let end = starts.peek().copied();
        let part = body.get(start + delimiter.len()..end.unwrap_or(body.len()));
        match (part, end) {
            (Some([b'-', b'-', ..]), None) => return nest(fields),
            (part, _) => {
                let field = part.and_then(|part| part.strip_prefix(b"\r\n")?.strip_suffix(b"\r\n"));
                fields.push(
                    field
                        .and_then(named_part)
                        .ok_or_else(|| broken("a part is ill-formed"))?,
                );
            }
        }
    }
    Err(broken("it has no closing boundary"))
}

fn named_part(part: &[u8]) -> Option<Pair> {
    let (head, content) = part.split_at_checked(memmem::find(part, b"\r\n\r\n")?)?;
    let header = |wanted: &'static str| {
        head.split(|byte| *byte == b'\n').filter_map(move |line| {
            let (name, value) = line.split_at_checked(wanted.len())?;
            (name.eq_ignore_ascii_case(wanted.as_bytes())).then_some(value.trim_ascii())
        })
    };
    // Some servers undo a transfer encoding, and others do not.
    let plain = |coding: &[u8]| coding.eq_ignore_ascii_case(b"binary") || coding.ends_with(b"bit");
    header("content-transfer-encoding:")
        .all(plain)
        .then_some(())?;
    let name = parameter(only(header("content-disposition:"))?, "name")?;
    let name = String::from_utf8_lossy(name).into_owned();
    Some((name, content.get(4..)?.to_vec()))
}

/// The value of `name` in `type; name="value"`, if it is there once.
fn parameter<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut quoted = false;
    let parameters = header.split(|byte| {
        quoted ^= *byte == b'"';
        *byte == b';' && !quoted
    });
    only(parameters.filter_map(|parameter| {
        let (key, rest) = parameter.trim_ascii().split_at_checked(name.len())?;
        key.eq_ignore_ascii_case(name.as_bytes()).then_some(())?;
        match rest.strip_prefix(b"=")? {
            [b'"', value @ .., b'"'] | value => Some(value),
        }
    }))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn pairs(text: &[u8]) -> impl Iterator<Item = Pair> {
    let decode = |text: &[u8]| -> Vec<u8> {
        let spaced: Vec<u8> = (text.iter().map(|&b| if b == b'+' { b' ' } else { b })).collect();
        percent_decode(&spaced).collect()
    };
    let pairs = text.split(|byte| *byte == b'&').filter(|p| !p.is_empty());
    pairs.map(move |pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        let name = decode(halves.next().unwrap_or_default());
        let value = decode(halves.next().unwrap_or_default());
        (String::from_utf8_lossy(&name).into_owned(), value)
    })
}

/// Whether a form would have the field `name`, or one inside it.
pub fn has_field(body: &[u8], name: &str) -> bool {
    pairs(body).any(|(field, _)| {
        field
            .split('[')
            .next()
            .is_some_and(|f| f.eq_ignore_ascii_case(name))
    })
}

fn nest(pairs: Vec<Pair>) -> Result<Node, Fault> {
    let (names, values): (Vec<String>, Vec<Vec<u8>>) = pairs.into_iter().unzip();
    let depths = names.iter().map(|name| name.matches('[').count() + 1);
    if depths.clone().any(|depth| depth > MAX_DEPTH) {
        return Err(super::too_deep());
    }
    if depths.sum::<usize>() > MAX_VALUES {
        return Err(super::too_many());
    }
    let paths: Vec<Vec<&str>> = names.iter().map(|name| steps(name)).collect();
    Ok(group(paths.iter().map(Vec::as_slice).zip(values).collect()))
}

fn steps(name: &str) -> Vec<&str> {
    let name = name.strip_suffix("[]").unwrap_or(name);
    match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((first, rest)) => std::iter::once(first).chain(rest.split("][")).collect(),
        None => vec![name],
    }
}

fn group(fields: Vec<(&[&str], Vec<u8>)>) -> Node {
    let mut members = Members::new();
    let mut nested: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (path, value) in fields {
        match path {
            [] => {}
            [name] => members.push(((*name).into(), Node::text(value))),
            [name, rest @ ..] => nested.entry(name).or_default().push((rest, value)),
        }
    }
    for (name, fields) in nested {
        members.push((name.into(), group(fields)));
    }
    element(members)
}

fn element(members: Members) -> Node {
    let text = None;
    Node::Element { text, members }
}
