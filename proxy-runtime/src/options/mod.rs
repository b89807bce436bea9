//! What an operator can set, by flag, environment variable or TOML file, in that order of rank.

mod file;
mod routes;
mod security;
mod session_routes;
pub(crate) mod values;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use sessc_ir::Ir;

use crate::StartError;
use crate::identity::Pattern;
use crate::sessions::{Mode, Settings, SharedLocation, StateLocation};
use crate::tls::Tls;
pub(crate) use routes::{RoutePlan, check_missing};
use security::Security;
pub(crate) use session_routes::{SESSION_SUFFIX, SessionRoute, Speech};
pub(crate) use values::{Address, ListenAddress, UpstreamAddress};
use values::{ModeChoice, RouteChoice};

const MIB: usize = 1 << 20;

/// The options of a proxy, the same for `sessc run` and for generated proxies.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "proxy")]
pub struct Options {
    /// Read options from a TOML file; flags and the environment override it
    #[arg(long, env = "SESSC_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// Where calls to CALLEE arrive, and where they go on to; once for each callee. A half may be `-`
    #[arg(
        long,
        env = "SESSC_ROUTE",
        value_name = "CALLEE=LISTEN,UPSTREAM",
        value_delimiter = ';'
    )]
    route: Vec<RouteChoice>,

    /// Where calls arrive, if there is one callee: [https://][HOST:]PORT; port 0 picks a free port
    #[arg(long, env = "SESSC_LISTEN", value_name = "ADDR")]
    listen: Option<ListenAddress>,

    /// Where calls go on to, if there is one callee: HOST:PORT or https://HOST[:PORT]
    #[arg(long, env = "SESSC_UPSTREAM", value_name = "ADDR")]
    upstream: Option<UpstreamAddress>,

    /// Offer this role at a broker, and ask it for the upstreams that are left out
    #[arg(long, env = "SESSC_BROKER", value_name = "ADDR")]
    broker: Option<UpstreamAddress>,

    /// The address that the broker gives to peers [default: where this role's own route listens]
    #[arg(long, env = "SESSC_ADVERTISE", value_name = "ADDR")]
    advertise: Option<UpstreamAddress>,

    /// `enforce` refuses bad messages and `observe` only reports them; LABEL=MODE sets one label
    /// [default: enforce]
    #[arg(
        long,
        env = "SESSC_MODE",
        value_name = "[LABEL=]MODE",
        value_delimiter = ','
    )]
    mode: Vec<ModeChoice>,

    /// Where sessions are kept: a folder, `memory`, or for replicas Valkey or Redis, as
    /// redis[s]://[USER:PASSWORD@]HOST[:PORT] [default: .sessc/<protocol>-<role>]
    #[arg(
        long,
        env = "SESSC_STATE",
        hide_env_values = true,
        value_name = "DIR|memory|URL",
        value_parser = values::proxy_state
    )]
    state: Option<StateLocation>,

    /// Verify a rediss:// store against these PEM certificates instead of the system's roots
    #[arg(long, env = "SESSC_STATE_CA", value_name = "FILE")]
    state_ca: Option<PathBuf>,

    /// Show this PEM certificate to a rediss:// store
    #[arg(long, env = "SESSC_STATE_CERT", value_name = "FILE")]
    state_cert: Option<PathBuf>,

    /// The PEM key of --state-cert
    #[arg(long, env = "SESSC_STATE_CERT_KEY", value_name = "FILE")]
    state_cert_key: Option<PathBuf>,

    /// Keep the key that protects stored secrets here, instead of in the store's folder; replicas
    /// need the same one
    #[arg(long, env = "SESSC_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// Append every message to a trace that `sessc replay` reads
    #[arg(long, env = "SESSC_RECORD", value_name = "TRACE")]
    record: Option<PathBuf>,

    /// Put payload values into records, except secret ones
    #[arg(
        long,
        env = "SESSC_RECORD_VALUES",
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        value_parser = clap::builder::BoolishValueParser::new(),
        hide_possible_values = true
    )]
    record_values: Option<bool>,

    /// Serve a live page, /metrics, /healthz and /readyz here
    #[arg(long, env = "SESSC_ADMIN", value_name = "ADDR")]
    admin: Option<ListenAddress>,

    /// Threads that relay traffic [default: 1]
    #[arg(long, env = "SESSC_WORKERS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,

    /// Evict a session that has been idle this long with no deadline pending [default: 24h]
    #[arg(long, env = "SESSC_IDLE", value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle: Option<Duration>,

    /// Keep an ended session this long, to catch use after the end [default: 1h]
    #[arg(long, env = "SESSC_REMEMBER", value_name = "DURATION", value_parser = humantime::parse_duration)]
    remember: Option<Duration>,

    /// Leave unknown sessions unchecked for this long after the start [default: 0s]
    #[arg(long, env = "SESSC_ADOPT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    adopt: Option<Duration>,

    /// After SIGTERM or SIGINT, give open calls this long to finish [default: 20s]
    #[arg(long, env = "SESSC_DRAIN", value_name = "DURATION", value_parser = humantime::parse_duration)]
    drain: Option<Duration>,

    /// The most sessions kept at once [default: 1000000]
    #[arg(long, env = "SESSC_MAX_SESSIONS", value_name = "N")]
    max_sessions: Option<NonZeroUsize>,

    /// The most client connections at once [default: 10000]
    #[arg(long, env = "SESSC_MAX_CONNECTIONS", value_name = "N")]
    max_connections: Option<NonZeroU32>,

    /// The most TLS handshakes under way at once [default: 4096]
    #[arg(long, env = "SESSC_MAX_HANDSHAKES", value_name = "N")]
    max_handshakes: Option<NonZeroU32>,

    /// A client that takes this long over its first request, or over a large message, gives way
    /// when another needs the room [default: 10s]
    #[arg(long, env = "SESSC_SLOW_AFTER", value_name = "DURATION", value_parser = humantime::parse_duration)]
    slow_after: Option<Duration>,

    /// The most calls at once on one HTTP/2 connection of a client [default: 10000]
    #[arg(long, env = "SESSC_MAX_STREAMS", value_name = "N")]
    max_streams: Option<NonZeroU32>,

    /// The largest message that is read, before or after decompression [default: 64MiB]
    #[arg(long, env = "SESSC_MAX_MESSAGE_SIZE", value_name = "SIZE", value_parser = values::size)]
    max_message_size: Option<usize>,

    /// The largest head of a request or a reply [default: 256KiB]
    #[arg(long, env = "SESSC_MAX_HEADER_SIZE", value_name = "SIZE", value_parser = values::size)]
    max_header_size: Option<usize>,

    /// Memory for all the messages that are being read at once [default: 8 times the largest
    /// message, and at least 512MiB]
    #[arg(long, env = "SESSC_MAX_BUFFERED", value_name = "SIZE", value_parser = values::size)]
    max_buffered: Option<usize>,

    #[command(flatten)]
    security: Security,
}

/// Options with every default filled in, checked against an IR.
pub(crate) struct Plan {
    pub routes: Vec<RoutePlan>,
    /// None if the proxy needs neither the session wire nor a broker.
    pub meeting: Option<MeetingPlan>,
    pub tls: Tls,
    pub admin: Option<AdminPlan>,
    pub workers: u16,
    pub drain: Duration,
    pub limits: Limits,
    pub sessions: Settings,
}

pub(crate) struct AdminPlan {
    pub listen: ListenAddress,
    /// The certificates that may read it.
    pub readers: Vec<Pattern>,
}

pub(crate) struct MeetingPlan {
    pub routes: Vec<SessionRoute>,
    pub broker: Option<UpstreamAddress>,
    pub broker_names: Vec<Pattern>,
    pub advertise: Option<UpstreamAddress>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub occupancy: Occupancy,
    pub streams: u32,
    pub message_size: usize,
    pub header_size: usize,
    pub buffered: usize,
}

/// The limits on a listener's connections.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occupancy {
    pub connections: u32,
    pub handshakes: u32,
    pub slow_after: Duration,
}

impl Default for Occupancy {
    fn default() -> Occupancy {
        Occupancy::new(None, None, None)
    }
}

impl Occupancy {
    pub fn new(
        connections: Option<NonZeroU32>,
        handshakes: Option<NonZeroU32>,
        slow_after: Option<Duration>,
    ) -> Occupancy {
        Occupancy {
            connections: connections.map_or(10_000, NonZeroU32::get),
            handshakes: handshakes.map_or(4096, NonZeroU32::get),
            slow_after: slow_after.unwrap_or(Duration::from_secs(10)),
        }
    }
}

impl Options {
    pub(crate) fn plan(mut self, ir: &Ir) -> Result<Plan, StartError> {
        if let Some(path) = self.config.take() {
            self = self.over(file::read(&path)?);
        }
        let (limits, sessions) = (self.limits()?, self.sessions(ir)?);
        let (short, has_broker) = ((self.listen, self.upstream), self.broker.is_some());
        if self.advertise.is_some() && !has_broker {
            return Err(StartError::new("--advertise needs --broker"));
        }
        let (routes, session_routes) = routes::plan(ir, self.route, short, has_broker)?;
        let security = self.security;
        let tls = security.load(
            ir,
            &routes,
            &session_routes,
            self.admin.as_ref(),
            self.broker.as_ref(),
        )?;
        Ok(Plan {
            meeting: (sessions.session_wire || has_broker).then_some(MeetingPlan {
                routes: session_routes,
                broker: self.broker,
                broker_names: security.broker_identity,
                advertise: self.advertise,
            }),
            limits,
            sessions,
            routes,
            tls,
            admin: self.admin.map(|listen| AdminPlan {
                listen,
                readers: security.admin_identity,
            }),
            workers: self.workers.unwrap_or(1),
            drain: self.drain.unwrap_or(Duration::from_secs(20)),
        })
    }

    /// These options, with `lower` filling the gaps. Routes and modes combine by name.
    fn over(self, mut lower: Options) -> Options {
        lower
            .route
            .retain(|low| self.route.iter().all(|high| high.callee != low.callee));
        Options {
            config: None,
            route: [lower.route, self.route].concat(),
            mode: [lower.mode, self.mode].concat(),
            listen: self.listen.or(lower.listen),
            upstream: self.upstream.or(lower.upstream),
            broker: self.broker.or(lower.broker),
            advertise: self.advertise.or(lower.advertise),
            security: self.security.over(lower.security),
            state: self.state.or(lower.state),
            state_ca: self.state_ca.or(lower.state_ca),
            state_cert: self.state_cert.or(lower.state_cert),
            state_cert_key: self.state_cert_key.or(lower.state_cert_key),
            key_file: self.key_file.or(lower.key_file),
            record: self.record.or(lower.record),
            record_values: self.record_values.or(lower.record_values),
            admin: self.admin.or(lower.admin),
            workers: self.workers.or(lower.workers),
            idle: self.idle.or(lower.idle),
            remember: self.remember.or(lower.remember),
            adopt: self.adopt.or(lower.adopt),
            drain: self.drain.or(lower.drain),
            max_sessions: self.max_sessions.or(lower.max_sessions),
            max_connections: self.max_connections.or(lower.max_connections),
            max_handshakes: self.max_handshakes.or(lower.max_handshakes),
            slow_after: self.slow_after.or(lower.slow_after),
            max_streams: self.max_streams.or(lower.max_streams),
            max_message_size: self.max_message_size.or(lower.max_message_size),
            max_header_size: self.max_header_size.or(lower.max_header_size),
            max_buffered: self.max_buffered.or(lower.max_buffered),
        }
    }

    fn limits(&self) -> Result<Limits, StartError> {
        let message_size = self.max_message_size.unwrap_or(64 * MIB);
        let roomy = message_size.saturating_mul(8).max(512 * MIB);
        let buffered = self.max_buffered.unwrap_or(roomy);
        if buffered < message_size {
            return Err(StartError::new(
                "--max-buffered is less than --max-message-size, so the largest message could never be read",
            ));
        }
        Ok(Limits {
            occupancy: Occupancy::new(self.max_connections, self.max_handshakes, self.slow_after),
            streams: self.max_streams.map_or(10_000, NonZeroU32::get),
            header_size: self.max_header_size.unwrap_or(256 << 10),
            message_size,
            buffered,
        })
    }

    fn state(&self, ir: &Ir) -> Result<StateLocation, StartError> {
        if self.state_cert.is_some() != self.state_cert_key.is_some() {
            return Err(StartError::new(
                "--state-cert and --state-cert-key go together",
            ));
        }
        let role = ir.monitor.role_name(ir.monitor.role);
        let folder = PathBuf::from(".sessc").join(format!("{}-{role}", ir.protocol));
        let mut state = (self.state.clone()).unwrap_or(StateLocation::Directory(folder));
        if let StateLocation::Shared(location) = &mut state {
            location.ca.clone_from(&self.state_ca);
            location.identity = self.state_cert.clone().zip(self.state_cert_key.clone());
        } else if self.state_ca.is_some() || self.state_cert.is_some() {
            return Err(StartError::new(SharedLocation::NEEDS_TLS));
        }
        Ok(state)
    }

    fn sessions(&self, ir: &Ir) -> Result<Settings, StartError> {
        let mut mode = Mode::Enforce;
        let mut label_modes: Vec<(String, Mode)> = Vec::new();
        for choice in &self.mode {
            match &choice.label {
                Some(label) => label_modes.push((label.clone(), choice.mode)),
                None => mode = choice.mode,
            }
        }
        let defaults = Settings::default();
        Ok(Settings {
            mode,
            label_modes,
            state: self.state(ir)?,
            idle: self.idle.unwrap_or(defaults.idle),
            remember: self.remember.unwrap_or(defaults.remember),
            adopt: self.adopt.unwrap_or_default(),
            max_sessions: self
                .max_sessions
                .map_or(defaults.max_sessions, NonZeroUsize::get),
            key_file: self.key_file.clone(),
            record: self.record.clone(),
            record_values: self.record_values.unwrap_or(false),
            ties_roles: !self.security.identity.is_empty(),
            history: self.admin.is_some(),
            session_wire: Speech::of(ir).has_session_wire(ir.monitor.role),
        })
    }
}
