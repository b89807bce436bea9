//! A segment's bytes: each frame is a length, a checksum and its content.

use std::io::{self, Read};

use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

use super::random_bytes;

const HEAD_BYTES: usize = 8;

pub fn write_frame(out: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let length = u32::try_from(content.len()).map_err(io::Error::other)?;
    out.extend(length.to_le_bytes());
    out.extend(crc32fast::hash(content).to_le_bytes());
    out.extend(content);
    Ok(())
}

/// None at the end, and at a frame that a crash cut short: its message never went on.
pub fn read_frame(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut frame = Vec::new();
    input.take(HEAD_BYTES as u64).read_to_end(&mut frame)?;
    let length = frame.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
    input.take(length.into()).read_to_end(&mut frame)?;
    if is_frame(&frame) {
        frame.drain(..HEAD_BYTES);
        return Ok(Some(frame));
    }
    // A crash leaves nothing whole behind the frame that it cuts.
    input.read_to_end(&mut frame)?;
    if (1..frame.len()).any(|start| frame.get(start..).is_some_and(is_frame)) {
        return Err(io::Error::other(format!(
            "it is damaged {} bytes before its end; restore the folder, or move it away to begin afresh",
            frame.len()
        )));
    }
    Ok(None)
}

fn is_frame(bytes: &[u8]) -> bool {
    (bytes.split_first_chunk::<HEAD_BYTES>()).is_some_and(
        |(&[a, b, c, d, checksum @ ..], content)| {
            !content.is_empty()
                && u32::from_le_bytes([a, b, c, d]) as usize == content.len()
                && crc32fast::hash(content).to_le_bytes() == checksum
        },
    )
}

/// Encrypts the frames of a store whose sessions keep secrets.
pub struct Seal(XChaCha20Poly1305);

impl Seal {
    pub fn new(secret: &[u8]) -> Seal {
        let key = blake3::derive_key("sessc store encryption", secret);
        Seal(XChaCha20Poly1305::new(&key.into()))
    }

    pub fn close(&self, content: &[u8]) -> io::Result<Vec<u8>> {
        let nonce = random_bytes::<24>()?;
        let sealed = (self.0.encrypt(&XNonce::from(nonce), content))
            .map_err(|_| io::Error::other("a change cannot be encrypted"))?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub fn open(&self, frame: &[u8]) -> io::Result<Vec<u8>> {
        let parts = frame.split_first_chunk::<24>();
        parts
            .and_then(|(nonce, sealed)| self.0.decrypt(&XNonce::from(*nonce), sealed).ok())
            .ok_or_else(|| io::Error::other("a change cannot be decrypted"))
    }
}
