//! Lists the protocols and schemas in each folder here, so that a new one needs no other change.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=.");
    let mut list = String::new();
    for folder in entries(&env::current_dir()?)? {
        let mut files = String::new();
        for path in sources(&folder)? {
            let name = path.strip_prefix(&folder)?;
            write!(files, "({name:?}, include_str!({path:?})),")?;
        }
        if let Some(name) = folder.file_name().filter(|_| !files.is_empty()) {
            writeln!(list, "Ready {{ name: {name:?}, files: &[{files}] }},")?;
        }
    }
    let out = Path::new(&env::var("OUT_DIR")?).join("ready.rs");
    Ok(fs::write(out, format!("&[{list}]"))?)
}

/// A folder with a manifest is a program of its own, which `cargo package` leaves out too.
fn sources(path: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if path.is_dir() && !path.join("Cargo.toml").exists() {
        for entry in entries(path)? {
            match entry.extension().and_then(|it| it.to_str()) {
                Some("scr" | "proto" | "thrift") => found.push(entry),
                _ => found.extend(sources(&entry)?),
            }
        }
    }
    Ok(found)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
