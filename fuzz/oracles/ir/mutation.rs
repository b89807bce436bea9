//! Changes an IR as a tree, since few changes to its bytes would get past the JSON parser.

use fastrand::Rng;
use serde_json::Value as Json;

const NUMBERS: [i64; 10] = [0, 1, 2, 3, -1, 600, 0xffff, 0xffff_ffff, i64::MAX, i64::MIN];
const TEXTS: [&str; 8] = [
    "", "é\r\n", "/", "int", "string", "dynamic", "unknown", "presence",
];

/// The result of one change. `None` leaves it to libFuzzer.
pub fn mutate(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    if rng.u8(..16) == 0 {
        return None;
    }
    let mut root: Json = serde_json::from_slice(input).ok()?;
    let mut nodes = Vec::new();
    collect("", &root, &mut nodes);
    let mut position = rng.usize(..nodes.len());
    let (name, old) = nodes[position];
    let namesakes = nodes.iter().filter(|(other, _)| *other == name);
    let new = match (rng.bool(), old) {
        (true, Json::Bool(value)) => (!value).into(),
        (true, Json::Number(_)) => rng.choice(NUMBERS)?.into(),
        (true, Json::String(_)) => rng.choice(TEXTS)?.into(),
        (true, Json::Array(items)) if !items.is_empty() => {
            let mut items = items.clone();
            let item = items.swap_remove(rng.usize(..items.len()));
            items.extend(vec![item; rng.usize(..3)]);
            items.into()
        }
        _ => rng.choice(Vec::from_iter(namesakes))?.1.clone(),
    };
    *nth(&mut root, &mut position)? = new;
    serde_json::to_vec(&root).ok()
}

/// Each node, parents first, with the name of the member that it is or is an item of.
fn collect<'a>(name: &'a str, node: &'a Json, all: &mut Vec<(&'a str, &'a Json)>) {
    all.push((name, node));
    match node {
        Json::Object(members) => members.iter().for_each(|(name, it)| collect(name, it, all)),
        Json::Array(items) => items.iter().for_each(|item| collect(name, item, all)),
        _ => {}
    }
}

fn nth<'a>(node: &'a mut Json, position: &mut usize) -> Option<&'a mut Json> {
    if *position == 0 {
        return Some(node);
    }
    *position -= 1;
    match node {
        Json::Object(members) => members.values_mut().find_map(|it| nth(it, position)),
        Json::Array(items) => items.iter_mut().find_map(|it| nth(it, position)),
        _ => None,
    }
}
