//! The crates of sessc that generated Rust carries with it.

use serde_json::json;
use sessc_templates::proxy as templates;
use toml::{Table, Value};

use super::{File, GenerateError};

pub(super) const LICENSE: &str = env!("CARGO_PKG_LICENSE");

/// The sources that a project carries, since no registry has them.
pub struct Runtime<'a> {
    pub crates: Vec<Crate<'a>>,
    /// Pins at least the dependencies of `crates`.
    pub lock_file: &'a str,
}

pub struct Crate<'a> {
    pub name: &'a str,
    /// Its `Cargo.toml`, as in a checkout or as `cargo package` rewrites it.
    pub manifest: &'a str,
    /// The files under `src/`, with paths relative to it.
    pub sources: Vec<File>,
}

impl Runtime<'_> {
    /// Each crate in a folder of its own under `folder`, with `prefix` before its package's name.
    pub(super) fn files(&self, folder: &str, prefix: &str) -> Result<Vec<File>, GenerateError> {
        let mut files = Vec::new();
        for member in &self.crates {
            files.extend(runtime_crate(member, self, folder, prefix)?);
        }
        Ok(files)
    }
}

fn runtime_crate(
    member: &Crate,
    runtime: &Runtime,
    folder: &str,
    prefix: &str,
) -> Result<Vec<File>, GenerateError> {
    let name = member.name;
    let in_place = |file: &File| File {
        path: format!("{folder}/{name}/src/{}", file.path),
        ..file.clone()
    };
    let mut files: Vec<File> = member.sources.iter().map(in_place).collect();
    let manifest = templates::RUNTIME_MANIFEST.render(&json!({
        "name": format!("{prefix}{name}"),
        "version": version_of(&files),
        "license": LICENSE,
        "tables": build_tables(member.manifest, runtime, prefix)?.trim_end(),
    }))?;
    files.push(File::plain(format!("{folder}/{name}/Cargo.toml"), manifest));
    Ok(files)
}

/// The tables of a manifest that a build needs, with the other runtime crates found beside it.
fn build_tables(manifest: &str, runtime: &Runtime, prefix: &str) -> Result<String, GenerateError> {
    let mut tables: Table = manifest.parse()?;
    tables.retain(|name, _| matches!(name, "dependencies" | "features" | "target"));
    // As `cargo package` spells them, so that every install of one sessc writes the same files.
    if let Some(Value::Table(dependencies)) = tables.get_mut("dependencies") {
        for (_, dependency) in dependencies.iter_mut().filter(|(_, it)| it.is_str()) {
            *dependency = Table::from_iter([("version".to_owned(), dependency.clone())]).into();
        }
    }
    for Crate { name, .. } in &runtime.crates {
        let dependency = (tables.get_mut("dependencies")).and_then(|all| all.get_mut(name));
        if let Some(Value::Table(dependency)) = dependency {
            dependency.retain(|key, _| !matches!(key, "workspace" | "version"));
            dependency.insert("path".to_owned(), format!("../{name}").into());
            dependency.insert("package".to_owned(), format!("{prefix}{name}").into());
        }
    }
    Ok(toml::to_string(&tables)?)
}

/// A version that changes with the files.
///
/// Projects that share a target folder are told apart by name, version and file times alone. With
/// equal versions, Cargo would take a newer build of another protocol for a fresh build of this one.
pub(super) fn version_of(files: &[File]) -> String {
    let mut digest = blake3::Hasher::new();
    for file in files {
        digest.update(file.path.as_bytes());
        digest.update(blake3::hash(&file.content).as_bytes());
    }
    format!(
        "{}+{:.12}",
        env!("CARGO_PKG_VERSION"),
        digest.finalize().to_hex()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packaged_manifest_gives_the_same_tables_as_the_original() {
        let original = r#"
            package = { name = "b", version.workspace = true }
            lints.workspace = true
            dependencies = { a.workspace = true, h2 = "0.4" }
            dev-dependencies.tempfile = "3"
        "#;
        let packaged = r#"
            package = { name = "b", version = "0.1.0" }
            test = [{ name = "all", path = "tests/all/main.rs" }]
            dependencies = { a.version = "0.1.0", h2.version = "0.4" }
        "#;
        let runtime = Runtime {
            crates: vec![Crate {
                name: "a",
                manifest: "",
                sources: Vec::new(),
            }],
            lock_file: "",
        };
        let expected = "[dependencies.a]\npackage = \"x-a\"\npath = \"../a\"\n\n[dependencies.h2]\nversion = \"0.4\"\n";
        for manifest in [original, packaged] {
            assert_eq!(
                build_tables(manifest, &runtime, "x-").ok().as_deref(),
                Some(expected)
            );
        }
    }
}
