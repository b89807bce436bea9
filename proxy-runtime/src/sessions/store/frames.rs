//! A segment's bytes: each frame is a length, a checksum and its content.

use std::io::{self, Read};

use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

pub fn write_frame(out: &mut Vec<u8>, content: &[u8]) -> io::Result<()> {
    let length = u32::try_from(content.len()).map_err(io::Error::other)?;
    out.extend(length.to_le_bytes());
    out.extend(crc32fast::hash(content).to_le_bytes());
    out.extend(content);
    Ok(())
}

/// None at the end, and at a frame that a crash cut short: its message never went on.
pub fn read_frame(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut take = |count: u32| {
        let mut bytes = Vec::new();
        input.take(count.into()).read_to_end(&mut bytes)?;
        io::Result::Ok(bytes)
    };
    let Ok([a, b, c, d, checksum @ ..]) = <[u8; 8]>::try_from(take(8)?) else {
        return Ok(None);
    };
    let content = take(u32::from_le_bytes([a, b, c, d]))?;
    let whole = !content.is_empty() && crc32fast::hash(&content).to_le_bytes() == checksum;
    Ok(whole.then_some(content))
}

/// Encrypts the frames of a store whose sessions keep secrets.
pub struct Seal(XChaCha20Poly1305);

impl Seal {
    pub fn new(secret: &[u8]) -> Seal {
        let key = blake3::derive_key("sessc store encryption", secret);
        Seal(XChaCha20Poly1305::new(&key.into()))
    }

    pub fn close(&self, content: &[u8]) -> io::Result<Vec<u8>> {
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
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
