//! The monitor as a tower layer, around a gRPC server or client that knows nothing of it.

mod relay;

use std::io::Write;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use prost::Message;
use sessc_ir::monitor::RoleId;
use sessc_ir::wire::Source;
use sessc_proxy_runtime::codecs::grpc::status::of_refusal;
use sessc_proxy_runtime::codecs::{ABORTED, Codecs, Origin, REFUSED, Side};
use sessc_proxy_runtime::records::Records;
use sessc_proxy_runtime::rpc::messages;
use sessc_proxy_runtime::sessions::{Engine, Refusal, Settings};
use tonic::body::Body;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::{Error, Role, Violation};

/// The most bytes of a message that a mapping reads, as in gRPC's own default.
const MAX_MESSAGE: usize = 4 << 20;
const VIOLATION: &str = "sessc-violation-bin";
const LABEL: &str = "sessc-label-bin";

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A role's sessions on its gRPC wires. Take all of a program's layers from one monitor.
#[derive(Clone)]
pub struct GrpcMonitor(Arc<Shared>);

struct Shared {
    role: Role,
    engine: Engine,
    calls: AtomicU64,
}

/// Judges the calls to one callee.
#[derive(Clone)]
pub struct GrpcLayer {
    monitor: Arc<Shared>,
    codecs: Codecs,
}

/// A service inside a [`GrpcLayer`].
#[derive(Clone)]
pub struct Monitored<S> {
    layer: GrpcLayer,
    inner: S,
}

impl GrpcMonitor {
    /// `records` gets the lines that a proxy would print.
    pub fn new(ir: &str, records: impl Write + Send + 'static) -> Result<GrpcMonitor, Error> {
        let role = Role::new(ir)?;
        let (ir, records) = (Arc::new(role.ir.clone()), Records::to(records));
        Ok(GrpcMonitor(Arc::new(Shared {
            engine: Engine::open(ir, Settings::default(), records).map_err(Error::failed)?,
            role,
            calls: AtomicU64::new(0),
        })))
    }

    /// For the program's own server.
    pub fn server_layer(&self) -> Result<GrpcLayer, Error> {
        self.client_layer(self.0.role.name())
    }

    /// For the program's channel to this role.
    pub fn client_layer(&self, callee: &str) -> Result<GrpcLayer, Error> {
        let ir = &self.0.role.ir;
        let id = ir.monitor.roles.iter().position(|role| role == callee);
        let codecs = id.map(|id| Codecs::new(ir, RoleId(id as u32), MAX_MESSAGE));
        match codecs.filter(Codecs::has_grpc) {
            None => Err(Error::failed(format!(
                "{} sees no gRPC call to {callee}",
                self.0.role.name()
            ))),
            Some(codecs) if codecs.has_http() || codecs.keys_by(&Source::Connection) => {
                Err(Error::failed(format!(
                    "a layer cannot check the calls to {callee}, which use `http` or are keyed by \
                     `connection`: use a proxy"
                )))
            }
            Some(codecs) => Ok(GrpcLayer {
                monitor: self.0.clone(),
                codecs,
            }),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.shut_down();
    }
}

impl Shared {
    /// The status that a proxy would give, with the violation in its metadata. It is OK for a
    /// message that the protocol says to drop.
    fn status(&self, refusal: &Refusal, side: Side) -> Status {
        if refusal.is_silent() {
            return Status::ok("");
        }
        let code = Code::from(i32::from(of_refusal(refusal, side).0));
        let mut status = Status::new(code, refusal.to_string());
        let metadata = status.metadata_mut();
        metadata
            .as_mut()
            .insert(REFUSED, http::HeaderValue::from_static(side.name()));
        let blamed = refusal.aborted_by().map(|role| self.engine.role_name(role));
        if let Some(Ok(blamed)) = blamed.map(http::HeaderValue::from_str) {
            metadata.as_mut().insert(ABORTED, blamed);
        }
        if let Refusal::Violation(found) = refusal {
            let violation = self.role.violation(found);
            metadata.insert_bin(LABEL, MetadataValue::from_bytes(violation.label.as_bytes()));
            let encoded = Error::from(violation).to_refusal().encode_to_vec();
            metadata.insert_bin(VIOLATION, MetadataValue::from_bytes(&encoded));
        }
        status
    }
}

impl Violation {
    /// The violation for which a layer failed a call, if one did.
    pub fn from_status(status: &Status) -> Option<Violation> {
        let bytes = |key| status.metadata().get_bin(key)?.to_bytes().ok();
        let refusal = messages::Refusal::decode(bytes(VIOLATION)?).ok()?;
        let error = Error::from_refusal(refusal, &String::from_utf8_lossy(&bytes(LABEL)?));
        error.violation().cloned()
    }
}

impl<S> tower_layer::Layer<S> for GrpcLayer {
    type Service = Monitored<S>;

    fn layer(&self, inner: S) -> Monitored<S> {
        let layer = self.clone();
        Monitored { layer, inner }
    }
}

impl<S, In, Out> tower_service::Service<Request<In>> for Monitored<S>
where
    S: tower_service::Service<Request<Body>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    In: hyper::body::Body<Data = Bytes, Error: Into<Cause>> + Send + 'static,
    Out: hyper::body::Body<Data = Bytes, Error: Into<Cause>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The clone has not been polled, so it is the one that stays behind.
        let fresh = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, fresh);
        let send = move |request| {
            let sent = inner.call(request);
            async { sent.await.map(|response| response.map(Body::new)) }
        };
        let GrpcLayer { monitor, codecs } = &self.layer;
        let origin = Origin {
            connection: 0,
            stream: monitor.calls.fetch_add(1, Ordering::Relaxed),
        };
        let (head, body) = request.map(Body::new).into_parts();
        let Some(binding) = codecs.grpc(&head, origin) else {
            return Box::pin({ send }(Request::from_parts(head, body)));
        };
        let session = (codecs.keys_by(&Source::Stream)).then(|| origin.stream_name().into());
        let relay = relay::Relay::new(monitor.clone(), binding, session);
        Box::pin(relay.run(head, body, send))
    }
}
