//! Joins the frames that an HTTP/2 connection writes in one turn into one system call.
//!
//! `h2` flushes after each DATA frame of any size worth chaining, so a reply's headers, message
//! and trailers would take two writes, and the replies of many streams one or two each.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Writes go out early once this much is waiting.
const HIGH_WATER: usize = 64 << 10;

/// A socket that ignores flushes. Whoever polls the connection calls [`Coalesced::send`] after it.
pub(super) struct Coalesced<S>(Rc<RefCell<Inner<S>>>);

struct Inner<S> {
    socket: S,
    pending: Vec<u8>,
    written: usize,
}

impl<S: AsyncWrite + Unpin> Coalesced<S> {
    /// Two handles on one socket.
    pub fn pair(socket: S) -> (Self, Self) {
        let inner = Rc::new(RefCell::new(Inner {
            socket,
            pending: Vec::new(),
            written: 0,
        }));
        (Coalesced(Rc::clone(&inner)), Coalesced(inner))
    }

    /// Writes what is waiting. If the socket is full, the task is woken to try again.
    pub fn send(&self, cx: &mut Context<'_>) -> io::Result<()> {
        match self.0.borrow_mut().poll_send(cx) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }
}

impl<S: AsyncWrite + Unpin> Inner<S> {
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(rest @ [_, ..]) = self.pending.get(self.written..) {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.pending.clear();
        self.written = 0;
        Pin::new(&mut self.socket).poll_flush(cx)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Coalesced<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.borrow_mut().socket).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Coalesced<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut inner = self.0.borrow_mut();
        if inner.pending.len() >= HIGH_WATER {
            ready!(inner.poll_send(cx))?;
        }
        let data = data.get(..HIGH_WATER).unwrap_or(data);
        inner.pending.extend_from_slice(data);
        Poll::Ready(Ok(data.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.0.borrow_mut();
        ready!(inner.poll_send(cx))?;
        Pin::new(&mut inner.socket).poll_shutdown(cx)
    }
}
