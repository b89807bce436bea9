//! Gathers the pieces of a body.

use bytes::Bytes;

use crate::transports::budget::Share;

/// Most messages come in one piece, which is kept without a copy.
#[derive(Default)]
pub(super) struct Buffer {
    only: Bytes,
    joined: Vec<u8>,
}

impl Buffer {
    pub fn push(&mut self, data: Bytes) {
        if self.as_slice().is_empty() {
            self.only = data;
        } else if !data.is_empty() {
            self.joined
                .extend_from_slice(&std::mem::take(&mut self.only));
            self.joined.extend_from_slice(&data);
        }
    }

    pub fn as_slice(&self) -> &[u8] {
        if self.joined.is_empty() {
            &self.only
        } else {
            &self.joined
        }
    }

    pub fn into_bytes(self) -> Bytes {
        if self.joined.is_empty() {
            self.only
        } else {
            self.joined.into()
        }
    }

    /// The bytes, which keep `share` of the budget until they have been written.
    pub fn into_charged_bytes(self, share: Share) -> Bytes {
        if self.joined.is_empty() {
            return self.only;
        }
        Bytes::from_owner(Charged {
            data: self.joined,
            _share: share,
        })
    }
}

struct Charged {
    data: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}
