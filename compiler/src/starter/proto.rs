//! The operations of a `.proto` file or a descriptor set.

use std::collections::HashMap;
use std::path::Path;

use prost_reflect::{FieldDescriptor, MessageDescriptor, MethodDescriptor, ServiceDescriptor};
use sessc_ir::types::Type;

use super::{Api, Field, Operation, Place, StarterError, names};
use crate::load::Files;
use crate::source::Span;
use crate::syntax::tree::Name;
use crate::wires::protos::{self, types};

pub fn read(schema: &Path, reference: &Path, mut files: Files) -> Result<Api, StarterError> {
    // It is read as a wire in the working folder would read it.
    let file = files.sources.add("", "");
    let name = Name {
        text: schema.to_string_lossy().into(),
        span: Span {
            file,
            ..Span::default()
        },
    };
    let pool = protos::load(&[name], &mut files).map_err(|error| {
        match error.primary.span.file == file {
            true => StarterError::Unusable(schema.to_owned(), error.message.clone()),
            false => StarterError::Rejected(error, files.sources),
        }
    })?;
    let all: Vec<_> = pool.services().collect();
    let is_own = |it: &&ServiceDescriptor| schema.ends_with(it.parent_file().name());
    let mut services: Vec<_> = all.iter().filter(is_own).collect();
    if services.is_empty() {
        services = all.iter().collect();
    }
    let methods: Vec<_> = services.iter().flat_map(|it| it.methods()).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for method in &methods {
        *uses.entry(method.name()).or_default() += 1;
    }
    let operation = |method: &MethodDescriptor| {
        let service = method.parent_service();
        let short = format!("{}.{}", service.name(), method.name());
        let has_namesake = all
            .iter()
            .any(|it| it != service && it.name() == service.name());
        Operation {
            name: match uses.get(method.name()) {
                Some(1) => method.name().into(),
                _ => short.clone(),
            },
            summary: comment(method).unwrap_or_default(),
            targets: vec![if has_namesake {
                method.full_name().into()
            } else {
                short
            }],
            request: fields(&method.input()),
            reply: fields(&method.output()),
            streams: method.is_client_streaming() || method.is_server_streaming(),
        }
    };
    Ok(Api {
        format: format!("grpc {}", names::quoted(&reference.to_string_lossy())),
        operations: methods.iter().map(operation).collect(),
        notes: Vec::new(),
    })
}

fn comment(method: &MethodDescriptor) -> Option<String> {
    let file = method.parent_file();
    let places = &file
        .file_descriptor_proto()
        .source_code_info
        .as_ref()?
        .location;
    let place = places.iter().find(|place| place.path == method.path())?;
    place.leading_comments.clone()
}

/// The plain values of a message, and of the messages right inside it.
fn fields(message: &MessageDescriptor) -> Vec<Field> {
    let mut found = Vec::new();
    for outer in message.fields() {
        match types::inner_message(&outer) {
            Some(inner) => found.extend(inner.fields().filter_map(|it| field(&[&outer, &it]))),
            None => found.extend(field(&[&outer])),
        }
    }
    found
}

fn field(path: &[&FieldDescriptor]) -> Option<Field> {
    let last = path.last()?;
    let ty = types::plain_type(last)?;
    // Bytes are mostly content, which would swell a trace.
    let is_content = ty == Type::Bytes || ty == Type::List(Type::Bytes.into());
    (!is_content).then(|| Field {
        path: path.iter().map(|step| step.name().into()).collect(),
        place: Place::Body,
        ty: ty.to_string(),
        required: false,
        nullable: false,
        secret: path.iter().any(|step| types::is_redacted(step)),
    })
}
