//! A client's connection, with or without TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::server::TlsStream;

/// How long a client gets to take the last records of a connection that is closing.
const FAREWELL: Duration = Duration::from_secs(5);

pub(crate) struct Halves {
    pub reader: Reader,
    pub writer: Writer,
}

pub(crate) enum Reader {
    Plain(OwnedReadHalf),
    Tls(ReadHalf<TlsStream<TcpStream>>),
}

/// Dropping it ends its direction. With TLS, a write is not sure to leave until it is flushed.
pub(crate) enum Writer {
    Plain(OwnedWriteHalf),
    /// None only while it is dropped.
    Tls(Option<WriteHalf<TlsStream<TcpStream>>>),
}

impl From<TcpStream> for Halves {
    fn from(socket: TcpStream) -> Halves {
        let (reader, writer) = socket.into_split();
        Halves {
            reader: Reader::Plain(reader),
            writer: Writer::Plain(writer),
        }
    }
}

impl From<TlsStream<TcpStream>> for Halves {
    fn from(socket: TlsStream<TcpStream>) -> Halves {
        let (reader, writer) = tokio::io::split(socket);
        Halves {
            reader: Reader::Tls(reader),
            writer: Writer::Tls(Some(writer)),
        }
    }
}

impl Halves {
    pub fn joined(self) -> tokio::io::Join<Reader, Writer> {
        tokio::io::join(self.reader, self.writer)
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Reader::Plain(half) => Pin::new(half).poll_read(cx, buf),
            Reader::Tls(half) => Pin::new(half).poll_read(cx, buf),
        }
    }
}

impl Writer {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes).await?;
        self.flush().await
    }
}

/// A macro, so that the plain half is called directly.
macro_rules! on_half {
    ($writer:ident.$method:ident($($argument:ident),*)) => {
        match $writer.get_mut() {
            Writer::Plain(half) => Pin::new(half).$method($($argument),*),
            Writer::Tls(Some(half)) => Pin::new(half).$method($($argument),*),
            Writer::Tls(None) => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
        }
    };
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_half!(self.poll_write(cx, data))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_half!(self.poll_write_vectored(cx, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_half!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_half!(self.poll_shutdown(cx))
    }
}

impl Drop for Writer {
    /// Without TLS's own goodbye, a client takes the end for a truncation.
    fn drop(&mut self) {
        if let Writer::Tls(half) = self
            && let (Some(mut half), Ok(runtime)) =
                (half.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { tokio::time::timeout(FAREWELL, half.shutdown()).await });
        }
    }
}
