//! Decompresses a copy of a body, within a limit.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;

use crate::sessions::Fault;

/// Starts a variant of Brotli that HTTP does not allow, and that can ask for 1 GiB of memory.
const BROTLI_LARGE_WINDOW: u8 = 0x11;
/// The most that HTTP allows.
const ZSTD_WINDOW: u64 = 8 << 20;

/// `coding` is a name from `grpc-encoding` or `content-encoding`.
pub fn decompress(coding: &[u8], bytes: &[u8], limit: usize) -> Result<Vec<u8>, Fault> {
    match coding.to_ascii_lowercase().as_slice() {
        b"gzip" | b"x-gzip" => read_within(MultiGzDecoder::new(bytes), limit),
        b"deflate" if has_zlib_header(bytes) => read_within(ZlibDecoder::new(bytes), limit),
        b"deflate" => read_within(DeflateDecoder::new(bytes), limit),
        // Many HTTP clients ask for these two unbidden, so a good server answers with them.
        #[cfg(feature = "http")]
        b"br"
            if bytes
                .first()
                .is_some_and(|first| first & 0x7f != BROTLI_LARGE_WINDOW) =>
        {
            read_within(brotli_decompressor::Decompressor::new(bytes, 4096), limit)
        }
        b"zstd" => zstd(bytes, limit),
        _ => Err(Fault::Unreadable(
            "the body has an encoding that the proxy cannot read".into(),
        )),
    }
}

/// A body may be several frames, one after another.
fn zstd(mut bytes: &[u8], limit: usize) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    while !bytes.is_empty() {
        let frame = StreamingDecoder::new_with_max_window_size(&mut bytes, ZSTD_WINDOW);
        plain = append_within(frame.map_err(damaged)?, plain, limit)?;
    }
    Ok(plain)
}

/// `deflate` means zlib, but some HTTP servers leave its header out.
fn has_zlib_header(bytes: &[u8]) -> bool {
    (bytes.first_chunk())
        .is_some_and(|&[a, b]| a & 0x0f == 8 && u16::from_be_bytes([a, b]).is_multiple_of(31))
}

fn read_within(decoder: impl Read, limit: usize) -> Result<Vec<u8>, Fault> {
    append_within(decoder, Vec::new(), limit)
}

fn append_within(decoder: impl Read, mut plain: Vec<u8>, limit: usize) -> Result<Vec<u8>, Fault> {
    let room = (limit - plain.len()) as u64;
    match decoder.take(room.saturating_add(1)).read_to_end(&mut plain) {
        Ok(_) if plain.len() <= limit => Ok(plain),
        Ok(_) => Err(Fault::Unreadable(format!(
            "the body decompresses to more than the limit of {limit} bytes"
        ))),
        Err(cause) => Err(damaged(cause)),
    }
}

/// A decoder's own message may quote the body.
fn damaged<E>(_: E) -> Fault {
    Fault::Unreadable("the body does not decompress".into())
}
