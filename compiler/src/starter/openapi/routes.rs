//! Turns OpenAPI's servers and paths into a wire's path templates.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use super::{items, members};
use crate::starter::names::{self, Namespace};

/// What a template would not take for plain text.
const SPECIAL: &AsciiSet = &CONTROLS.add(b'*').add(b'{').add(b'}').add(b'%').add(b'?');

#[derive(Default)]
pub struct Route {
    pub template: String,
    /// The same for all templates that fit the same requests.
    pub shape: String,
    /// Each parameter's name in the schema, and in the template.
    pub captures: Vec<(String, String)>,
}

/// The distinct paths of the servers' URLs. A variable takes each of its listed values, or else its
/// default.
pub fn base_paths(servers: &Json) -> Vec<String> {
    const MAX_BASES: usize = 8;
    let mut bases = Vec::new();
    for server in items(servers) {
        let mut urls = vec![server["url"].as_str().unwrap_or_default().to_owned()];
        for (name, variable) in members(&server["variables"]) {
            let values = [&variable["default"]]
                .into_iter()
                .chain(items(&variable["enum"]));
            let values: Vec<_> = values.filter_map(text).collect();
            let name = format!("{{{name}}}");
            let choices = urls.iter().filter(|url| url.contains(&name));
            let choices = choices.flat_map(|url| values.iter().map(|it| url.replace(&name, it)));
            let choices: Vec<_> = choices.take(MAX_BASES).collect();
            if !choices.is_empty() {
                urls = choices;
            }
        }
        for url in urls {
            let base = path_of(&url).trim_matches('/').to_owned();
            if !bases.contains(&base) && bases.len() < MAX_BASES {
                bases.push(base);
            }
        }
    }
    if bases.is_empty() {
        bases.push(String::new());
    }
    bases
}

fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn path_of(url: &str) -> &str {
    let from_host = url.split_once("//").map(|(_, rest)| rest);
    let first = url.split('/').next().unwrap_or_default();
    // People leave out the scheme, or let one variable stand for it and the host.
    match from_host.or(Some(url).filter(|_| first.contains(['.', ':', '{']))) {
        Some(from_host) => from_host.split_once('/').map_or("", |(_, path)| path),
        None => url,
    }
}

impl Route {
    pub fn new(base: &str, path: &str) -> Route {
        // Some schemas tell operations on one path apart by a query or a fragment.
        let path = path.split(['?', '#']).next().unwrap_or_default();
        let mut route = Route::default();
        let mut taken = Namespace::default();
        let of_base = base.split('/').map(|segment| (segment, false));
        let segments = of_base.chain(path.split('/').map(|segment| (segment, true)));
        for (segment, is_read) in segments.filter(|(segment, _)| !segment.is_empty()) {
            let parts = segment.split_once('{').and_then(|(prefix, rest)| {
                let (name, suffix) = rest.rsplit_once('}')?;
                Some((plain(prefix), name, plain(suffix)))
            });
            let Some((prefix, name, suffix)) = parts else {
                route.template += &format!("/{}", plain(segment));
                route.shape += &format!("/{}", plain(segment));
                continue;
            };
            route.shape += &format!("/{prefix}*{suffix}");
            // A segment can hold one capture, so several parameters in it are not read.
            if is_read && !name.contains('{') {
                let capture = taken.claim(&names::field(name));
                route.template += &format!("/{prefix}{{{capture}}}{suffix}");
                route.captures.push((name.to_owned(), capture));
            } else {
                route.template += &format!("/{prefix}*{suffix}");
            }
        }
        if route.template.is_empty() {
            route.template.push('/');
        }
        route
    }
}

fn plain(text: &str) -> String {
    utf8_percent_encode(&percent_decode_str(text).decode_utf8_lossy(), SPECIAL).to_string()
}
