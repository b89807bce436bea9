//! The operations of an OpenAPI 3 document.

mod documents;
mod routes;
mod schemas;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde_json::Value as Json;

use super::{Api, Field, Operation, Place, names};
use crate::source::SourceLoader;
use documents::Documents;
pub use documents::is_document;
use routes::Route;
use schemas::Schema;

const METHODS: [&str; 8] = [
    "get", "post", "put", "patch", "delete", "head", "options", "trace",
];
/// Parameters by which a client asks for a reply that never ends.
const STREAMING_SWITCHES: [&str; 3] = ["stream", "watch", "follow"];

/// An operation as the document has it.
struct Described<'a> {
    documents: &'a Documents,
    method: &'a str,
    path: &'a str,
    /// What all operations on the path share.
    shared: &'a Json,
    own: &'a Json,
}

pub fn read(path: &Path, loader: &dyn SourceLoader) -> Result<Api, String> {
    let documents = &Documents::load(path, loader)?;
    if documents.root.get("swagger").is_some() {
        return Err("it is Swagger 2: convert it to OpenAPI 3 first".into());
    }
    if documents.root.get("openapi").is_none() {
        return Err("it has no `openapi` key, so it is not an OpenAPI 3 document".into());
    }
    let mut api = Api {
        format: "http".into(),
        operations: Vec::new(),
        notes: documents.notes.clone(),
    };
    let mut bound = HashSet::new();
    for (path, shared) in members(&documents.root["paths"]).filter(|(it, _)| !it.starts_with("x-"))
    {
        let shared = documents.resolve(shared);
        for method in METHODS
            .into_iter()
            .filter(|method| shared[method].is_object())
        {
            let own = documents.resolve(&shared[method]);
            let described = Described {
                documents,
                method,
                path,
                shared,
                own,
            };
            let mut routes = described.routes();
            routes.retain(|route| bound.insert((method, route.shape.clone())));
            match routes.is_empty() {
                false => {
                    api.operations.push(described.operation(&routes));
                    api.notes.extend(described.mistakes());
                }
                true => api.notes.push(format!(
                    "{} {path} is left out: an earlier operation has the same route.",
                    method.to_uppercase()
                )),
            }
        }
    }
    Ok(api)
}

impl<'a> Described<'a> {
    fn routes(&self) -> Vec<Route> {
        let servers = [self.own, self.shared, &self.documents.root].map(|it| &it["servers"]);
        let nearest = servers.into_iter().find(|it| items(it).next().is_some());
        let bases = routes::base_paths(nearest.unwrap_or_default());
        bases
            .iter()
            .map(|base| Route::new(base, self.path))
            .collect()
    }

    fn operation(&self, routes: &[Route]) -> Operation {
        let mut request = self.parameters(routes.first().map_or(&[], |route| &route.captures));
        if !matches!(self.method, "get" | "head") {
            request.extend(self.body([&self.own["requestBody"]], "readOnly"));
        }
        // The proxy holds a reply that it reads until its end.
        let is_switch = |field: &Field| {
            field
                .path
                .iter()
                .any(|it| STREAMING_SWITCHES.contains(&&**it))
        };
        let reads_reply = self.method != "head" && !request.iter().any(is_switch);
        let successes = self.successes().filter(|_| reads_reply);
        let verb = self.method.to_uppercase();
        let target = |route: &Route| format!("{verb} {}", names::quoted(&route.template));
        Operation {
            name: self.name(),
            summary: self.own["summary"].as_str().unwrap_or_default().into(),
            targets: routes.iter().map(target).collect(),
            reply: self.body(successes, "writeOnly"),
            request,
            streams: false,
        }
    }

    /// A note for each field that is left out because of a mistake in the document.
    fn mistakes(&self) -> Vec<String> {
        let mistyped = "its `type` is none of JSON Schema's";
        let mut found = BTreeSet::new();
        for parameter in items(&self.own["parameters"]).chain(items(&self.shared["parameters"])) {
            let parameter = self.documents.resolve(parameter);
            let cause = match parameter["in"].as_str() {
                Some("path" | "header" | "cookie") => None,
                Some("query") => (Schema::of(self.documents, [&parameter["schema"]]).is_mistyped())
                    .then_some(mistyped),
                _ => Some("its `in` is not path, query, header or cookie"),
            };
            found.extend(parameter["name"].as_str().map(String::from).zip(cause));
        }
        let request = self.body_schema([&self.own["requestBody"]]);
        let reply = self.body_schema(self.successes());
        for (schema, absent) in [(request, "readOnly"), (reply, "writeOnly")] {
            let names = schema.mistyped_fields(absent).into_iter();
            found.extend(names.map(|name| (name, mistyped)));
        }
        let (verb, path) = (self.method.to_uppercase(), self.path);
        let note = |(name, cause)| format!("{verb} {path}: {name:?} is left out: {cause}.");
        found.into_iter().map(note).collect()
    }

    fn successes(&self) -> impl Iterator<Item = &'a Json> {
        let replies = members(&self.own["responses"]);
        replies.filter_map(|(status, reply)| status.starts_with('2').then_some(reply))
    }

    fn name(&self) -> String {
        let id = self.own["operationId"].as_str();
        match id.filter(|id| id.contains(|c: char| c.is_ascii_alphabetic())) {
            Some(id) => id.into(),
            None => format!("{} {}", self.method, self.path.replace('{', " by ")),
        }
    }

    fn parameters(&self, captures: &[(String, String)]) -> Vec<Field> {
        let all = items(&self.own["parameters"]).chain(items(&self.shared["parameters"]));
        let mut seen = HashSet::new();
        let all: Vec<_> = (all.map(|parameter| self.documents.resolve(parameter)))
            .filter(|it| seen.insert((it["in"].as_str(), it["name"].as_str())))
            .collect();
        let schema = |parameter: &'a Json| Schema::of(self.documents, [&parameter["schema"]]);
        let of_path = captures.iter().map(|(name, capture)| {
            let declared = all
                .iter()
                .find(|it| it["in"] == "path" && it["name"] == *name);
            let field = declared.and_then(|it| schema(it).field(&[capture], Place::Path, true));
            field
                .filter(|it| !it.ty.starts_with("list"))
                .unwrap_or_else(|| Field {
                    path: vec![capture.clone()],
                    place: Place::Path,
                    ty: "string".into(),
                    required: true,
                    nullable: false,
                    secret: false,
                })
        });
        let of_query = all
            .iter()
            .filter(|it| it["in"] == "query")
            .filter_map(|it| {
                schema(it).field(
                    &[it["name"].as_str()?],
                    Place::Query,
                    it["required"] == true,
                )
            });
        of_path.chain(of_query).collect()
    }

    fn body(&self, bodies: impl IntoIterator<Item = &'a Json>, absent: &str) -> Vec<Field> {
        self.body_schema(bodies).body_fields(absent)
    }

    /// Empty if the body may be anything but a document, so that uploads and streams flow.
    fn body_schema(&self, bodies: impl IntoIterator<Item = &'a Json>) -> Schema<'a> {
        let contents = bodies
            .into_iter()
            .map(|body| &self.documents.resolve(body)["content"]);
        let media: Vec<_> = contents.flat_map(members).collect();
        if !media.iter().all(|(name, _)| is_whole_document(name)) {
            return Schema::of(self.documents, []);
        }
        Schema::of(self.documents, media.iter().map(|(_, it)| &it["schema"]))
    }
}

fn is_whole_document(media_type: &str) -> bool {
    let name = media_type.split(';').next().unwrap_or_default().trim();
    let endings = [
        "/json",
        "+json",
        "/xml",
        "+xml",
        "/x-www-form-urlencoded",
        "*/*",
    ];
    endings
        .iter()
        .any(|it| name.to_ascii_lowercase().ends_with(it))
        && !media_type.contains("stream")
}

/// None unless it is an array.
fn items(node: &Json) -> impl Iterator<Item = &Json> {
    node.as_array().into_iter().flatten()
}

/// None unless it is an object.
fn members(node: &Json) -> impl Iterator<Item = (&str, &Json)> {
    (node.as_object().into_iter().flatten()).map(|(name, value)| (name.as_str(), value))
}
