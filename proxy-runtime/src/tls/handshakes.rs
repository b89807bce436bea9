//! The two ends of a handshake.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::{AlertDescription, CertificateError, ClientConfig, CommonState, Error, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, server};

use super::upstream::Upstream;
use super::{Credentials, PROVIDER, Tls, verify};
use crate::StartError;
use crate::identity::{Names, Pattern, Peer};
use crate::log::Complaints;
use crate::options::Address;

/// What a listener asks of its clients, if there is a CA for them.
#[derive(Clone)]
pub enum Clients {
    Anybody,
    /// A certificate with one of these names.
    Named(Arc<[Pattern]>),
    /// That, or no certificate at all.
    NamedOrAnonymous(Arc<[Pattern]>),
}

pub(crate) struct Acceptor {
    tls: Tls,
    protocols: &'static [&'static str],
    clients: Clients,
}

pub(crate) struct Connector {
    tls: Tls,
    host: ServerName<'static>,
    address: Arc<str>,
    complaints: Arc<Complaints>,
    names: Vec<Pattern>,
    /// Kept while the credentials are, since it holds the tickets that resume a session.
    kept: Mutex<Option<(Arc<Credentials>, TlsConnector)>>,
}

impl Tls {
    fn peer(&self, connection: &CommonState) -> Option<Arc<Peer>> {
        Some(Arc::new(Peer {
            names: Names::of(connection.peer_certificates()?.first()?)?,
            roles: self.roles().clone(),
        }))
    }
}

impl Acceptor {
    /// `protocols` are for ALPN, the best first. None if there is no certificate to show.
    pub fn new(tls: &Tls, protocols: &'static [&str], clients: Clients) -> Option<Acceptor> {
        tls.current().as_server.is_some().then(|| Acceptor {
            tls: tls.clone(),
            protocols,
            clients,
        })
    }

    /// A failure gives the socket back.
    pub async fn accept(
        &self,
        socket: TcpStream,
    ) -> Result<(server::TlsStream<TcpStream>, Option<Arc<Peer>>), (io::Error, TcpStream)> {
        let acceptor = match self.config() {
            Ok(config) => TlsAcceptor::from(Arc::new(config)),
            Err(cause) => return Err((io::Error::other(cause), socket)),
        };
        let stream = acceptor.accept(socket).into_fallible().await?;
        let peer = self.tls.peer(stream.get_ref().1);
        Ok((stream, peer))
    }

    fn config(&self) -> Result<ServerConfig, Error> {
        let current = self.tls.current();
        let builder = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?;
        let builder = match (&current.client_issuers, &self.clients) {
            (None, _) | (_, Clients::Anybody) => builder.with_no_client_auth(),
            (Some(issuers), Clients::Named(names) | Clients::NamedOrAnonymous(names)) => builder
                .with_client_cert_verifier(Arc::new(verify::Clients {
                    issuers: issuers.clone(),
                    names: names.clone(),
                    is_mandatory: matches!(self.clients, Clients::Named(_)),
                })),
        };
        let own = (current.as_server.clone()).ok_or(Error::NoCertificatesPresented)?;
        let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(own)));
        config.alpn_protocols = self
            .protocols
            .iter()
            .map(|it| it.as_bytes().into())
            .collect();
        // A resumed session shows no certificate, so one that has expired would get in.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

impl Connector {
    /// The server must have one of `names`, or with none the name of its host.
    pub fn new(tls: &Tls, address: &Address, names: Vec<Pattern>) -> Result<Connector, StartError> {
        let host = &address.host;
        let host = ServerName::try_from(host.to_owned())
            .map_err(|_| StartError::new(format!("no certificate can name `{host}`")))?;
        if tls.current().upstream_roots().is_empty() {
            return Err(StartError::new(
                "this system has no root certificates: install them, or give --upstream-ca",
            ));
        }
        Ok(Connector {
            tls: tls.clone(),
            host,
            address: address.to_string().into(),
            complaints: Arc::default(),
            names,
            kept: Mutex::default(),
        })
    }

    pub async fn connect(
        &self,
        socket: TcpStream,
        protocols: &[&str],
    ) -> io::Result<(Upstream, Option<Arc<Peer>>)> {
        let connector = self.connector().map_err(io::Error::other)?;
        let protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
        let connecting = connector
            .with_alpn(protocols)
            .connect(self.host.clone(), socket);
        let stream = connecting.await.map_err(explain)?;
        let peer = self.tls.peer(stream.get_ref().1);
        let upstream = Upstream {
            stream,
            name: self.address.clone(),
            complaints: self.complaints.clone(),
        };
        Ok((upstream, peer))
    }

    fn connector(&self) -> Result<TlsConnector, Error> {
        let current = self.tls.current();
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, connector)) = kept.as_ref().filter(|it| Arc::ptr_eq(&it.0, &current)) {
            return Ok(connector.clone());
        }
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verify::Servers {
                roots: current.upstream_roots().clone(),
                names: self.names.clone(),
                algorithms: PROVIDER.signature_verification_algorithms,
            }));
        let config = match current.as_client.clone() {
            Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
            None => builder.with_no_client_auth(),
        };
        Ok(kept.insert((current, Arc::new(config).into())).1.clone())
    }
}

/// The commonest failures of TLS, in words that say what to mend.
pub(crate) fn explain(error: io::Error) -> io::Error {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::NoCertificatesPresented) => "it shows no certificate",
        Some(Error::InvalidCertificate(fault)) => match fault {
            CertificateError::ApplicationVerificationFailure => {
                "its certificate has none of the names that are accepted here"
            }
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "its certificate is not from a trusted CA, or comes without its intermediates"
            }
            CertificateError::ExpiredContext { .. } => "its certificate has expired",
            CertificateError::Other(other) => match other.0.downcast_ref() {
                Some(webpki::Error::CaUsedAsEndEntity) => {
                    "its certificate is a CA's: issue it with basicConstraints=CA:FALSE"
                }
                Some(webpki::Error::UnsupportedCertVersion) => {
                    "its certificate is of X.509 version 1: issue it with a subjectAltName"
                }
                _ => return error,
            },
            _ => return error,
        },
        Some(Error::AlertReceived(alert)) => match alert {
            AlertDescription::CertificateRequired => "it asks for a client certificate",
            AlertDescription::UnknownCA | AlertDescription::DecryptError => {
                "it does not trust the CA of this end's certificate"
            }
            AlertDescription::AccessDenied
            | AlertDescription::BadCertificate
            | AlertDescription::CertificateUnknown => "it does not accept this end's certificate",
            AlertDescription::CertificateExpired => "this end's certificate has expired",
            _ => return error,
        },
        Some(Error::InvalidMessage(_)) => "it does not speak TLS",
        _ => return error,
    };
    io::Error::new(error.kind(), cause)
}
