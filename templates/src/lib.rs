//! The templates of generated files.
