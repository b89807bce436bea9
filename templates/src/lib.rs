//! The templates of generated files. They decide nothing: callers pass finished names and lists.

pub mod adapter;
mod escape;

use handlebars::Handlebars;
pub use handlebars::RenderError;
use serde::Serialize;

/// A Handlebars template, with the escaping of the language that it writes.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    text: &'a str,
    escape: fn(&str) -> String,
}

impl Template<'_> {
    /// Fails if the template names anything that `data` lacks.
    pub fn render(self, data: &impl Serialize) -> Result<String, RenderError> {
        let mut handlebars = Handlebars::new();
        handlebars.set_strict_mode(true);
        handlebars.register_escape_fn(self.escape);
        handlebars.render_template(self.text, data)
    }
}

macro_rules! templates {
    ($($name:ident: $file:literal, $escape:ident;)*) => {$(
        pub const $name: crate::Template<'static> = crate::Template {
            text: include_str!($file),
            escape: crate::escape::$escape,
        };
    )*};
}

/// A Cargo workspace with a proxy for each role.
pub mod proxy {
    templates! {
        MANIFEST: "proxy/Cargo.toml.hbs", toml_string;
        RUNTIME_MANIFEST: "proxy/runtime.toml.hbs", toml_string;
        LIBRARY: "proxy/lib.rs.hbs", rust_string;
        BINARY: "proxy/main.rs.hbs", rust_string;
        README: "proxy/README.md.hbs", markdown;
        GITIGNORE: "proxy/gitignore.hbs", markdown;
        DOCKERFILE: "proxy/Dockerfile.hbs", one_line;
        DOCKERIGNORE: "proxy/dockerignore.hbs", one_line;
        SIDECAR: "proxy/sidecar.yaml.hbs", toml_string;
    }
}

/// What `sessc init` writes for a schema.
pub mod starter {
    templates! {
        PROTOCOL: "starter/protocol.scr.hbs", one_line;
    }
}

/// Pictures of machines and protocols.
pub mod diagram {
    templates! {
        DOT: "diagram/machine.dot.hbs", dot_string;
        MERMAID: "diagram/machine.mmd.hbs", mermaid_string;
        SVG: "diagram/picture.svg.hbs", markup;
    }
}

/// A model for Spin.
pub mod promela {
    templates! {
        MODEL: "promela/model.pml.hbs", promela_comment;
    }
}

/// The page of `sessc doc`.
pub mod doc {
    templates! {
        PAGE: "doc/page.html.hbs", markup;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::proxy;

    #[test]
    fn a_missing_value_is_an_error() {
        let data = BTreeMap::from([("role", "A")]);
        assert!(proxy::BINARY.render(&data).is_err());
    }

    #[test]
    fn values_are_escaped_for_the_language_of_the_file() {
        let data = BTreeMap::from([("binary", "a"), ("about", "<A'> \"\\\n")]);
        let source = proxy::BINARY.render(&data).unwrap();
        assert!(source.contains(r#""<A\'> \"\\\n""#), "{source}");
    }
}
