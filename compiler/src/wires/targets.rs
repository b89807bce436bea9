//! Resolves what follows `request`: a method, a route or a command.

use std::ops::RangeInclusive;

use prost_reflect::{DescriptorPool, MethodDescriptor};
use sessc_ir::wire::Endpoint;

use super::codes::{BAD_PATTERN, UNKNOWN_METHOD};
use super::mappings::{Body, Place, Site};
use super::patterns;
use super::syntax::{self, Kind};
use super::thrift;
use crate::diagnostic::{Diagnostic, closest, list};
use crate::syntax::tree::{Name, QualifiedName};

const HTTP_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Clone, Debug)]
pub struct Target {
    pub endpoint: Endpoint,
    pub request: Site,
    /// For a successful reply.
    pub reply: Site,
    /// By the format's own rules.
    pub idempotent: bool,
    /// The exceptions that a Thrift method declares.
    pub throws: Vec<thrift::Part>,
}

impl Target {
    pub fn resolve(written: &syntax::Target, pool: &DescriptorPool) -> Result<Target, Diagnostic> {
        let (pattern, endpoint): (_, fn(_) -> _) = match written {
            syntax::Target::Method(name) => return Target::method(name, pool),
            syntax::Target::Route { method, path } => return Target::route(method, path),
            syntax::Target::Command(pattern) => (pattern, Endpoint::Command),
            syntax::Target::CommandBody(pattern) => (pattern, Endpoint::CommandBody),
        };
        let pattern = patterns::line(pattern)?;
        let captures = patterns::line_names(&pattern);
        let mut target = Target::on_lines(endpoint(pattern));
        target.request.captures = captures;
        Ok(target)
    }

    pub fn on_lines(endpoint: Endpoint) -> Target {
        Target {
            endpoint,
            request: Site::without_body(Kind::Lines, Place::Request, ""),
            reply: Site::without_body(Kind::Lines, Place::Reply, ""),
            idempotent: false,
            throws: Vec::new(),
        }
    }

    pub fn method(name: &QualifiedName, pool: &DescriptorPool) -> Result<Target, Diagnostic> {
        let method = find_method(name, pool)?;
        let site = |place, message| Site {
            body: Body::Protobuf(message),
            ..Site::without_body(Kind::Grpc, place, "")
        };
        let options = method.method_descriptor_proto().options.as_ref();
        Ok(Target {
            endpoint: Endpoint::Grpc {
                path: format!("/{}/{}", method.parent_service().full_name(), method.name()),
                streams_requests: method.is_client_streaming(),
                streams_replies: method.is_server_streaming(),
            },
            request: site(Place::Request, method.input()),
            reply: site(Place::Reply, method.output()),
            idempotent: options
                .and_then(|o| o.idempotency_level)
                .is_some_and(|level| level != 0),
            throws: Vec::new(),
        })
    }

    fn route(method: &Name, path: &Name) -> Result<Target, Diagnostic> {
        let verb = method.text.to_ascii_uppercase();
        // Any other word may be an extension, such as PROPFIND, unless it looks like a slip.
        if let Some(meant) =
            closest(&verb, HTTP_METHODS).filter(|_| !HTTP_METHODS.contains(&&*verb))
        {
            let message = format!("`{method}` is not an HTTP method");
            let error = Diagnostic::new(BAD_PATTERN, method.span, message);
            return Err(error.help(format!("did you mean `{meant}`?")));
        }
        let path = patterns::path(path)?;
        let site = |place, absent: bool, what: &str| Site {
            body: if absent {
                Body::None(format!("{what} {verb} has no body"))
            } else {
                Body::Document
            },
            ..Site::without_body(Kind::Http, place, "")
        };
        Ok(Target {
            request: Site {
                captures: patterns::path_names(&path),
                ..site(Place::Request, matches!(&*verb, "GET" | "HEAD"), "a")
            },
            reply: site(Place::Reply, verb == "HEAD", "the reply to a"),
            idempotent: matches!(&*verb, "GET" | "HEAD" | "PUT" | "DELETE" | "OPTIONS"),
            endpoint: Endpoint::Http { method: verb, path },
            throws: Vec::new(),
        })
    }

    /// The statuses of a reply, and what its mappings can read.
    pub fn reply_with(
        &self,
        written: &[Name],
    ) -> Result<(Vec<RangeInclusive<u16>>, Site), Diagnostic> {
        let mut site = self.reply.clone();
        if site.kind == Kind::Thrift {
            let thrown = written
                .iter()
                .map(|name| thrift::exception(name, &self.throws));
            let thrown: Vec<_> = thrown.collect::<Result<_, _>>()?;
            match thrown.as_slice() {
                [] => {}
                [only] => site.body = Body::Thrift((*only).clone()),
                _ => site.body = Body::None("several exceptions have no one body".into()),
            }
            let ids = thrown.iter().map(|part| part.id().cast_unsigned());
            return Ok((ids.map(|id| id..=id).collect(), site));
        }
        let statuses = patterns::statuses(written, site.kind)?;
        if site.kind == Kind::Grpc && statuses.iter().any(|status| !status.contains(&0)) {
            site.body = Body::None("a gRPC error has no body".into());
        }
        Ok((statuses, site))
    }

    /// Whether requests come as a stream, so that no reply answers any one of them.
    pub fn streams_requests(&self) -> bool {
        matches!(
            self.endpoint,
            Endpoint::Grpc {
                streams_requests: true,
                ..
            }
        )
    }

    /// Whether what the callee sends is a message of its own, and not the answer to a request.
    pub fn replies_stand_alone(&self) -> bool {
        self.streams_requests()
            || matches!(
                self.endpoint,
                Endpoint::Greeting
                    | Endpoint::Grpc {
                        streams_replies: true,
                        ..
                    }
            )
    }
}

fn find_method(
    name: &QualifiedName,
    pool: &DescriptorPool,
) -> Result<MethodDescriptor, Diagnostic> {
    let written = name.to_string();
    let services: Vec<_> = pool.services().collect();
    let methods: Vec<_> = services.iter().flat_map(|s| s.methods()).collect();
    if let Some(exact) = methods.iter().find(|method| method.full_name() == written) {
        return Ok(exact.clone());
    }
    let suffix = format!(".{written}");
    let fitting: Vec<_> = methods
        .iter()
        .filter(|m| m.full_name().ends_with(&suffix))
        .collect();
    let fault = |message| Diagnostic::new(UNKNOWN_METHOD, name.span(), message);
    match fitting.as_slice() {
        [only] => Ok((*only).clone()),
        [] => {
            let short = methods
                .iter()
                .map(|m| format!("{}.{}", m.parent_service().name(), m.name()));
            let known = short.chain(methods.iter().map(|method| method.full_name().into()));
            Err(
                fault(format!("the wire's files have no method `{written}`"))
                    .suggest(&written, known),
            )
        }
        several => {
            let names = several
                .iter()
                .map(|method| format!("`{}`", method.full_name()));
            Err(fault(format!("`{written}` could be {}", list(names, "or"))))
        }
    }
}
