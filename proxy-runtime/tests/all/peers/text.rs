//! Plain sockets, for HTTP/1 and lines exactly as they are on the wire.

use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};

use crate::proxy::soon;

pub struct Listener {
    pub listener: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn new() -> Listener {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Listener {
            address: listener.local_addr().unwrap(),
            listener,
        }
    }

    pub async fn accept(&self) -> Socket {
        Socket::over(soon(self.listener.accept()).await.unwrap().0)
    }
}

pub struct Socket<S = TcpStream>(pub BufReader<S>);

impl Socket {
    pub async fn connect(address: impl ToSocketAddrs) -> Socket {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Socket::over(socket)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    pub fn over(socket: S) -> Socket<S> {
        Socket(BufReader::new(socket))
    }

    pub async fn send(&mut self, data: impl AsRef<[u8]>) {
        soon(self.0.write_all(data.as_ref())).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// Reads exactly these bytes.
    pub async fn expect(&mut self, expected: impl AsRef<[u8]>) {
        let expected = expected.as_ref();
        let mut got = Vec::new();
        while got.len() < expected.len() && expected.starts_with(&got) {
            let mut rest = (&mut self.0).take((expected.len() - got.len()) as u64);
            if soon(rest.read_buf(&mut got)).await.unwrap() == 0 {
                break;
            }
        }
        assert_eq!(
            got.escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    }

    /// Sends bytes that `peer` must then receive unchanged.
    pub async fn pass(&mut self, data: impl AsRef<[u8]>, peer: &mut Socket) {
        tokio::join!(self.send(&data), peer.expect(&data));
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await.unwrap();
        line
    }

    pub async fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let line = self.line().await;
            assert!(!line.is_empty(), "closed after {head:?}");
            head += &line;
        }
        head
    }

    /// A head, and the body of the length that it gives.
    pub async fn message(&mut self) -> String {
        let head = self.head().await;
        let lower = head.to_ascii_lowercase();
        let length = lower
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        soon(self.0.read_exact(&mut body)).await.unwrap();
        head + &String::from_utf8_lossy(&body)
    }

    /// All that comes until the connection is closed or reset.
    pub async fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        let _ = soon(self.0.read_to_end(&mut rest)).await;
        String::from_utf8_lossy(&rest).into_owned()
    }
}
