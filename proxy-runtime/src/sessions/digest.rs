//! Keyed digests, by which values are compared without being kept.

use sessc_ir::value::Value;

#[derive(Clone)]
pub struct Digester {
    key: [u8; 32],
}

impl Digester {
    pub fn new(secret: &[u8]) -> Digester {
        Digester {
            key: blake3::derive_key("sessc payload digest", secret),
        }
    }

    pub fn of_bytes(&self, bytes: &[u8]) -> u64 {
        shorten(blake3::keyed_hash(&self.key, bytes))
    }

    pub fn of_values(&self, values: &[Value]) -> u64 {
        let mut bytes = Vec::with_capacity(128);
        // Memory takes every write, and a value always has an encoding.
        let _ = rmp_serde::encode::write(&mut bytes, values);
        self.of_bytes(&bytes)
    }
}

pub fn shorten(hash: blake3::Hash) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *hash.as_bytes();
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}
