//! The connection to a Valkey or Redis server, or to a cluster of them.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind,
    FromRedisValue, IntoConnectionInfo, RedisError, RedisResult, ServerErrorKind, TlsCertificates,
};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{BEAT, Rows, SharedLocation, TIMEOUT, Trouble};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const FORM: &str = "redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE][?prefix=NAME]";

pub struct Script {
    source: &'static str,
    hash: String,
}

pub struct Valkey {
    server: ConnectionInfo,
    location: SharedLocation,
    prefix: String,
    link: RefCell<Result<Rc<Link>, Trouble>>,
    broken: Notify,
    /// A cluster keeps its certificates, so it is dialled anew if it fails after they have changed.
    dialled_with: RefCell<Vec<Option<Vec<u8>>>>,
}

enum Link {
    Single(MultiplexedConnection),
    /// It mends itself, and remembers the nodes.
    Cluster(ClusterConnection),
}

impl Script {
    pub fn new(source: &'static str) -> Script {
        let hash = redis::Script::new(source).get_hash().into();
        Script { source, hash }
    }
}

impl Valkey {
    pub fn new(location: &SharedLocation) -> Result<Valkey, String> {
        let malformed = || {
            format!(
                "the URL in --state is not {FORM}, or the same with rediss://; \
                 in a password, write `/`, `#`, `?` and `%` as %2F, %23, %3F and %25"
            )
        };
        let url = redis::parse_redis_url(location.url.trim()).ok_or_else(malformed)?;
        let mut prefix = "sessc".to_owned();
        for (name, value) in url.query_pairs() {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
            if name != "prefix" || value.is_empty() || !value.chars().all(is_plain) {
                return Err(malformed());
            }
            prefix = value.into();
        }
        if url.fragment().is_some() {
            return Err(malformed());
        }
        let server = url.into_connection_info().map_err(|_| malformed())?;
        // Naming the library would take a right of its own.
        let login = server.redis_settings().clone().set_skip_set_lib_name();
        let server = server.set_redis_settings(login);
        let valkey = Valkey {
            server: server.set_tcp_settings(TcpSettings::default().set_nodelay(true)),
            location: location.clone(),
            prefix,
            link: RefCell::new(Err(Trouble::passing("it is not connected"))),
            broken: Notify::new(),
            dialled_with: RefCell::default(),
        };
        if !valkey.uses_tls() && (location.ca.is_some() || location.identity.is_some()) {
            return Err(SharedLocation::NEEDS_TLS.into());
        }
        Ok(valkey)
    }

    /// As `host:port`.
    pub fn address(&self) -> String {
        self.server.addr().to_string()
    }

    /// What every key begins with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub async fn connect(&self) {
        let files = self.files();
        let link = timeout(CONNECT_TIMEOUT, self.dial()).await;
        let link = link.unwrap_or_else(|_| Err(Trouble::passing("connecting took too long")));
        // A cluster's other nodes may still serve while the one that was named is down.
        if link.is_ok() || self.link.borrow().is_err() {
            *self.link.borrow_mut() = link.map(Rc::new);
            *self.dialled_with.borrow_mut() = files;
        }
    }

    pub async fn stay_connected(&self) {
        loop {
            if self.link.borrow().is_ok() {
                self.broken.notified().await;
            }
            if self.link.borrow().is_err() || *self.dialled_with.borrow() != self.files() {
                self.connect().await;
            }
            sleep(BEAT).await;
        }
    }

    /// The first key says which node of a cluster runs it.
    pub async fn run(
        &self,
        script: &Script,
        keys: &[String],
        arguments: &[&[u8]],
    ) -> Result<Rows, Trouble> {
        let link = self.link.borrow().clone()?;
        let command = |name: &str, script: &str| {
            let mut command = redis::cmd(name);
            command.arg(script).arg(keys.len()).arg(keys);
            for argument in arguments {
                command.arg(*argument);
            }
            command
        };
        let run = async {
            match link.ask(&command("EVALSHA", &script.hash)).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    link.ask(&command("EVAL", script.source)).await
                }
                answer => answer,
            }
        };
        let trouble = match timeout(TIMEOUT, run).await {
            Ok(Ok(rows)) => return Ok(rows),
            Ok(Err(error)) => error.into(),
            Err(_) => Trouble::passing("it does not answer in time"),
        };
        // Whatever the error: after a failover, the same name leads to another server.
        let mut current = self.link.borrow_mut();
        if matches!(*link, Link::Single(_))
            && current.as_ref().is_ok_and(|it| Rc::ptr_eq(it, &link))
        {
            *current = Err(trouble.clone());
        }
        self.broken.notify_one();
        Err(trouble)
    }

    fn uses_tls(&self) -> bool {
        matches!(self.server.addr(), ConnectionAddr::TcpTls { .. })
    }

    async fn dial(&self) -> Result<Link, Trouble> {
        let certificates = self.uses_tls().then(|| self.certificates()).transpose()?;
        let client = match certificates.clone() {
            Some(certificates) => Client::build_with_tls(self.server.clone(), certificates)?,
            None => Client::open(self.server.clone())?,
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let single = client.get_multiplexed_async_connection_with_config(&config);
        let single = Link::Single(single.await?);
        // Every user may ask this, unlike INFO or CLUSTER.
        let hello: Vec<redis::Value> = single.ask(redis::cmd("HELLO").arg(2)).await?;
        if !hello.contains(&redis::Value::BulkString(b"cluster".into())) {
            return Ok(single);
        }
        let mut cluster = ClusterClient::builder([self.server.clone()])
            .tcp_settings(self.server.tcp_settings().clone())
            .response_timeout(TIMEOUT)
            .retries(3)
            .min_retry_wait(10)
            .max_retry_wait(100);
        if let Some(certificates) = certificates {
            cluster = cluster.certs(certificates);
        }
        Ok(Link::Cluster(
            cluster.build()?.get_async_connection().await?,
        ))
    }

    fn files(&self) -> Vec<Option<Vec<u8>>> {
        let SharedLocation { ca, identity, .. } = &self.location;
        let paths = (identity
            .iter()
            .flat_map(|(certificate, key)| [certificate, key]))
        .chain(ca);
        paths.map(|path| std::fs::read(path).ok()).collect()
    }

    /// Read for each connection, so that renewed ones are picked up.
    fn certificates(&self) -> Result<TlsCertificates, Trouble> {
        let read = |path: &Path| {
            let text = std::fs::read_to_string(path);
            let text = text.map_err(|e| Trouble::lasting(format!("{}: {e}", path.display())))?;
            match text.contains("-----BEGIN ") {
                true => Ok(text.trim_start_matches('\u{feff}').as_bytes().to_vec()),
                false => Err(Trouble::lasting(format!("{} is not PEM", path.display()))),
            }
        };
        let identity = self.location.identity.as_ref().map(|(certificate, key)| {
            Ok::<_, Trouble>(ClientTlsConfig {
                client_cert: read(certificate)?,
                client_key: read(key)?,
            })
        });
        Ok(TlsCertificates {
            client_tls: identity.transpose()?,
            root_cert: self.location.ca.as_deref().map(read).transpose()?,
        })
    }
}

impl Link {
    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        match self {
            Link::Single(connection) => command.query_async(&mut connection.clone()).await,
            Link::Cluster(connection) => command.query_async(&mut connection.clone()).await,
        }
    }
}

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Trouble {
        let cause = error.to_string();
        match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
                Trouble::lasting("it does not accept the user and password in --state")
            }
            (ErrorKind::Io, _) if cause.to_lowercase().contains("certificate") => {
                Trouble::lasting(format!("{cause}; see --state-ca and --state-cert"))
            }
            (ErrorKind::InvalidClientConfig, _) | (_, Some("NOPERM" | "ERR")) => {
                Trouble::lasting(cause)
            }
            _ => Trouble::passing(cause),
        }
    }
}
