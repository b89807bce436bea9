//! TLS towards an upstream.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Speech;
use crate::StartError;

pub(super) struct Tls {
    name: ServerName<'static>,
    http2: TlsConnector,
    other: TlsConnector,
}

impl Tls {
    pub fn new(host: &str, ca: Option<&Path>) -> Result<Tls, StartError> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| StartError::new(format!("no certificate can name `{host}`")))?;
        let roots = match ca {
            Some(path) => given_roots(path)
                .map_err(|cause| StartError::new(format!("{}: {cause}", path.display())))?,
            None => system_roots()?,
        };
        // `ring` is deprecated for having no post-quantum key exchange. The other provider is a
        // large C library, which every generated proxy would have to build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let other = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| StartError::new(format!("cannot set up TLS: {cause}")))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut http2 = other.clone();
        http2.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Tls {
            name,
            http2: Arc::new(http2).into(),
            other: Arc::new(other).into(),
        })
    }

    pub async fn connect(
        &self,
        socket: TcpStream,
        speech: Speech,
    ) -> io::Result<TlsStream<TcpStream>> {
        let connector = match speech {
            Speech::Http2 => &self.http2,
            Speech::Other => &self.other,
        };
        connector.connect(self.name.clone(), socket).await
    }
}

fn given_roots(path: &Path) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let text = std::fs::read_to_string(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
    {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("there is no PEM certificate in it".into());
    }
    Ok(roots)
}

fn system_roots() -> Result<RootCertStore, StartError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(StartError::new(
            "this system has no root certificates: install them, or give --upstream-ca",
        ));
    }
    Ok(roots)
}
