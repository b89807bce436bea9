//! Finds the lock file that generated projects start from.

use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo package` puts one beside the manifest. In a checkout it is the workspace's.
    let lock_file = ["Cargo.lock", "../Cargo.lock"]
        .into_iter()
        .find(|path| Path::new(path).exists())
        .ok_or("no Cargo.lock beside or above this crate")?;
    println!("cargo::rerun-if-changed={lock_file}");
    let out_dir = std::env::var("OUT_DIR")?;
    std::fs::write(
        Path::new(&out_dir).join("Cargo.lock"),
        std::fs::read(lock_file)?,
    )?;
    Ok(())
}
