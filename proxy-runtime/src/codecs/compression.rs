//! Decompresses a copy of a body, within a limit.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::sessions::Fault;

/// `coding` is a name from `grpc-encoding` or `content-encoding`.
pub fn decompress(coding: &[u8], bytes: &[u8], limit: usize) -> Result<Vec<u8>, Fault> {
    match coding.to_ascii_lowercase().as_slice() {
        b"gzip" | b"x-gzip" => read_within(MultiGzDecoder::new(bytes), limit),
        b"deflate" if has_zlib_header(bytes) => read_within(ZlibDecoder::new(bytes), limit),
        b"deflate" => read_within(DeflateDecoder::new(bytes), limit),
        _ => Err(Fault::Unreadable(
            "the body has an encoding other than gzip and deflate".into(),
        )),
    }
}

/// `deflate` means zlib, but some HTTP servers leave its header out.
fn has_zlib_header(bytes: &[u8]) -> bool {
    (bytes.first_chunk())
        .is_some_and(|&[a, b]| a & 0x0f == 8 && u16::from_be_bytes([a, b]).is_multiple_of(31))
}

fn read_within(decoder: impl Read, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    match (decoder.take((limit as u64).saturating_add(1))).read_to_end(&mut plain) {
        Ok(length) if length <= limit => Ok(plain),
        Ok(_) => Err(Fault::Unreadable(format!(
            "the body decompresses to more than the limit of {limit} bytes"
        ))),
        Err(cause) => Err(Fault::Unreadable(format!(
            "the body does not decompress: {cause}"
        ))),
    }
}
