//! An origin's socket, which is still read after a write to it has failed.
//!
//! An origin that refuses an upload often answers and closes at once (RFC 9112 9.5). hyper would
//! stop at the failed write, and the client would get a 502 in place of that 401 or 413.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

pub(super) struct Socket {
    stream: TcpStream,
    /// Reported by the read that finds the end.
    write_error: Option<io::Error>,
    is_read_out: bool,
}

impl Socket {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream, write_error: None, is_read_out: false }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        if buffer.remaining() < room {
            return Poll::Ready(outcome);
        }
        self.is_read_out = true;
        Poll::Ready(self.write_error.take().map_or(outcome, Err))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.stream).poll_write(cx, bytes) {
            // A broken socket is readable, so the task is woken without the write's help.
            Poll::Ready(Err(error)) if !self.is_read_out => {
                self.write_error.get_or_insert(error);
                Poll::Pending
            }
            outcome => outcome,
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
