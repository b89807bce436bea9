//! `https://` upstreams.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tempfile::NamedTempFile;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::http_wire::ITEMS;
use crate::peers::grpc::{self, Client, OK, item};
use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, SHOP, compile, soon};

struct Upstream {
    listener: Listener,
    acceptor: TlsAcceptor,
    certificate: NamedTempFile,
}

impl Upstream {
    async fn named(name: &str) -> Upstream {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, format!("\u{feff}{}", made.cert.pem())).unwrap();
        let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth();
        let mut config = config
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Upstream {
            listener: Listener::new().await,
            acceptor: Arc::new(config).into(),
            certificate,
        }
    }

    fn name(&self) -> String {
        format!("localhost:{}", self.listener.address.port())
    }

    async fn proxy(&self, source: &str, trusting: &Upstream) -> Running {
        let ca = format!("--upstream-ca {}", trusting.certificate.path().display());
        Running::start(source, format!("https://{}", self.name()), &ca).await
    }

    async fn accept(&self) -> std::io::Result<TlsStream<TcpStream>> {
        soon(
            self.acceptor
                .accept(self.listener.accept().await.0.into_inner()),
        )
        .await
    }
}

const GET: &str = "GET /a//b/../c HTTP/1.1\r\nHost: signed.test\r\n\r\n";

#[tokio::test]
async fn host_is_the_upstreams_own_name_unless_it_is_signed() {
    let upstream = Upstream::named("localhost").await;
    let signed = ITEMS.replace("http {", "http { host signed;");
    for (source, host) in [(ITEMS, upstream.name()), (&signed, "signed.test".into())] {
        let proxy = upstream.proxy(source, &upstream).await;
        let mut client = Socket::connect(proxy.address).await;
        client.send(GET).await;
        let secured = upstream.accept().await.unwrap();
        assert_eq!(secured.get_ref().1.server_name(), Some("localhost"));
        let mut server = Socket::over(secured);
        assert_eq!(server.head().await, GET.replace("signed.test", &host));
        server
            .pass("HTTP/1.1 204 No Content\r\n\r\n", &mut client)
            .await;

        client.send(GET.replace("/a", "http://signed.test/a")).await;
        assert_eq!(server.head().await, GET.replace("signed.test", &host));
    }
}

#[tokio::test]
async fn grpc_goes_over_tls() {
    let upstream = Upstream::named("localhost").await;
    let proxy = upstream.proxy(SHOP, &upstream).await;
    let call = Client::connect(proxy.address)
        .await
        .unary("Open", "a", item(1));
    let secured = upstream.accept().await.unwrap();
    assert_eq!(secured.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let (found, mut calls) = mpsc::unbounded_channel();
    tokio::spawn(grpc::serve(secured, 100, found, watch::channel(()).1));
    let seen = soon(calls.recv()).await.unwrap();
    assert_eq!(
        seen.head.uri.to_string(),
        format!("https://{}/Shop/Open", upstream.name())
    );
    seen.reply(grpc::full_item(5, "", 1 << 20));
    assert_eq!(call.finish().await.unwrap().verdict(), OK);
}

#[tokio::test]
async fn an_upstream_that_cannot_prove_its_name_gets_no_request() {
    let (honest, other) = (
        Upstream::named("localhost").await,
        Upstream::named("other.test").await,
    );
    for (upstream, trusted) in [(&honest, &other), (&other, &other)] {
        let proxy = upstream.proxy(ITEMS, trusted).await;
        let mut client = Socket::connect(proxy.address).await;
        client.send(GET).await;
        assert!(upstream.accept().await.is_err());
        let refusal = client.message().await;
        assert!(
            refusal.starts_with("HTTP/1.1 503") && refusal.contains("certificate"),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn a_ca_file_with_no_certificate_is_an_error_at_the_start() {
    let empty = NamedTempFile::new().unwrap();
    let line = format!(
        "--state memory --listen 127.0.0.1:0 --upstream https://localhost:1 --upstream-ca {}",
        empty.path().display()
    );
    let error = Running::with(compile(SHOP, "C"), &line)
        .await
        .err()
        .unwrap();
    assert!(
        error.ends_with("there is no PEM certificate in it"),
        "{error}"
    );
}
