//! The ready protocols, embedded so that an installed `sessc` can write them out.

/// One folder of this crate.
pub struct Ready {
    pub name: &'static str,
    /// Its protocols and schemas: each path inside the folder, with the text.
    pub files: &'static [(&'static str, &'static str)],
}

/// In order of name.
pub static ALL: &[Ready] = include!(concat!(env!("OUT_DIR"), "/ready.rs"));
