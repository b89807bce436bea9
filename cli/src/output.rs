//! Writes generated files into a folder that may also hold the user's own.
//!
//! The folder's ledger lists what was written, with digests. Only a file that still matches its
//! entry is ever replaced or removed.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use sessc_compiler::generate::{File, FileKind};

use crate::Failure;

const LEDGER: &str = ".sessc-files";

/// Makes `files` the generated content of `folder`, and says whether that changed anything.
///
/// Nothing is written if a file of the user's is in the way. A file that is up to date keeps its
/// modification time, so that build tools find it fresh.
pub fn write(folder: &Path, files: &[File]) -> Result<bool, Failure> {
    let ledger = Ledger::read(folder)?;
    let mut outdated = Vec::new();
    for file in files {
        if ledger.needs_writing(folder, file)? {
            outdated.push(file);
        }
    }
    for file in &outdated {
        replace(folder, file)?;
    }

    let current: HashSet<&str> = files.iter().map(|file| file.path.as_str()).collect();
    let mut changed = !outdated.is_empty();
    for (path, entry) in &ledger.0 {
        if !current.contains(path.as_str()) {
            changed |= remove_stale(folder, path, entry)?;
        }
    }
    Ledger::of(files).store(folder)?;
    Ok(changed)
}

/// Writes files that are the user's from then on. Nothing is written if any is there with other
/// content.
pub fn write_new(folder: &Path, files: &[File]) -> Result<(), Failure> {
    let mut missing = Vec::new();
    for file in files {
        if Ledger(BTreeMap::new()).needs_writing(folder, file)? {
            missing.push(file);
        }
    }
    missing.iter().try_for_each(|file| create(folder, file))
}

/// Entries by path.
struct Ledger(BTreeMap<String, Entry>);

struct Entry {
    digest: String,
    is_lock: bool,
}

impl Ledger {
    fn of(files: &[File]) -> Ledger {
        let entry = |file: &File| Entry {
            digest: digest(&file.content),
            is_lock: file.kind == FileKind::Lock,
        };
        Ledger(
            files
                .iter()
                .map(|file| (file.path.clone(), entry(file)))
                .collect(),
        )
    }

    fn read(folder: &Path) -> Result<Ledger, Failure> {
        let content = read_if_present(&folder.join(LEDGER))?.unwrap_or_default();
        let entry = |line: &str| {
            let (digest, rest) = line.split_once(' ')?;
            let (kind, path) = rest.split_once(' ')?;
            let stays_inside =
                (Path::new(path).components()).all(|part| matches!(part, Component::Normal(_)));
            let (digest, is_lock) = (digest.to_owned(), kind == "lock");
            stays_inside.then(|| (path.to_owned(), Entry { digest, is_lock }))
        };
        let text = String::from_utf8_lossy(&content);
        Ok(Ledger(text.lines().filter_map(entry).collect()))
    }

    fn store(&self, folder: &Path) -> Result<(), Failure> {
        if self.0.is_empty() {
            return remove(folder, LEDGER);
        }
        let line = |(path, entry): (&String, &Entry)| {
            let kind = if entry.is_lock { "lock" } else { "file" };
            format!("{} {kind} {path}\n", entry.digest)
        };
        let text: String = self.0.iter().map(line).collect();
        replace(folder, &File::plain(LEDGER, text))
    }

    fn needs_writing(&self, folder: &Path, file: &File) -> Result<bool, Failure> {
        let path = folder.join(&file.path);
        let Some(found) = read_if_present(&path)? else {
            return Ok(true);
        };
        let wanted = digest(&file.content);
        let cause = match self.0.get(&file.path) {
            _ if digest(&found) == wanted => return Ok(false),
            Some(entry) if entry.covers(&found) => return Ok(entry.digest != wanted),
            Some(_) => "was edited after sessc wrote it",
            None => "is in the way, and sessc did not write it as it is",
        };
        Err(Failure::Usage(format!(
            "{} {cause}: move it, or choose another folder with -o",
            path.display()
        )))
    }
}

impl Entry {
    fn covers(&self, content: &[u8]) -> bool {
        self.is_lock || self.digest == digest(content)
    }
}

/// Blind to carriage returns, which Git may add on checkout.
fn digest(content: &[u8]) -> String {
    let mut digest = blake3::Hasher::new();
    for part in content.split(|&byte| byte == b'\r') {
        digest.update(part);
    }
    format!("{:.16}", digest.finalize().to_hex())
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Failure> {
    unless_missing(fs::read(path)).map_err(Failure::io("read", path))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Removes first, since a binary that is running cannot be written to.
fn replace(folder: &Path, file: &File) -> Result<(), Failure> {
    remove_file(&folder.join(&file.path))?;
    create(folder, file)
}

fn remove_file(path: &Path) -> Result<(), Failure> {
    let removed = unless_missing(fs::remove_file(path));
    removed.map(drop).map_err(Failure::io("remove", path))
}

fn create(folder: &Path, file: &File) -> Result<(), Failure> {
    let path = folder.join(&file.path);
    let mode = match file.kind {
        FileKind::Executable => 0o777,
        FileKind::Plain | FileKind::Lock => 0o666,
    };
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        options.open(&path)?.write_all(&file.content)
    };
    write().map_err(Failure::io("write", &path))
}

/// A stale file that was edited is the user's from now on.
fn remove_stale(folder: &Path, path: &str, entry: &Entry) -> Result<bool, Failure> {
    let is_ours = read_if_present(&folder.join(path))?.is_some_and(|found| entry.covers(&found));
    if is_ours {
        remove(folder, path)?;
    }
    Ok(is_ours)
}

/// Also removes the folders below `folder` that this leaves empty.
fn remove(folder: &Path, relative: &str) -> Result<(), Failure> {
    remove_file(&folder.join(relative))?;
    for parent in Path::new(relative).ancestors().skip(1) {
        if parent.as_os_str().is_empty() || fs::remove_dir(folder.join(parent)).is_err() {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lock(content: &str) -> File {
        File {
            kind: FileKind::Lock,
            ..File::plain("Cargo.lock", content)
        }
    }

    fn text(folder: &Path, path: &str) -> String {
        fs::read_to_string(folder.join(path)).unwrap()
    }

    #[test]
    fn stale_files_go_and_the_users_stay() {
        let out = tempfile::tempdir().unwrap();
        let out = out.path();
        let first = ["kept", "old/deep/stale", "edited"].map(|path| File::plain(path, "1"));
        assert!(write(out, &first).unwrap());
        fs::write(out.join("notes"), "mine").unwrap();
        fs::write(out.join("edited"), "mine").unwrap();

        assert!(write(out, &[File::plain("kept", "2")]).unwrap());
        assert!(!out.join("old").exists());
        let texts = ["kept", "notes", "edited"].map(|path| text(out, path));
        assert_eq!(texts, ["2", "mine", "mine"]);
    }

    #[test]
    fn nothing_is_written_while_a_users_file_is_in_the_way() {
        let out = tempfile::tempdir().unwrap();
        let out = out.path();
        write(out, &[File::plain("a", "1"), File::plain("edited", "1")]).unwrap();
        for (path, cause) in [("edited", "was edited"), ("foreign", "did not write it")] {
            fs::write(out.join(path), "mine").unwrap();
            let refused = write(out, &[File::plain("a", "2"), File::plain(path, "2")]);
            assert!(matches!(refused, Err(Failure::Usage(message)) if message.contains(cause)));
            assert_eq!([text(out, "a"), text(out, path)], ["1", "mine"]);
        }
    }

    #[test]
    fn a_checkout_with_crlf_is_still_ours() {
        let out = tempfile::tempdir().unwrap();
        let out = out.path();
        write(out, &[File::plain("a", "1\n")]).unwrap();
        for path in ["a", LEDGER] {
            fs::write(out.join(path), text(out, path).replace('\n', "\r\n")).unwrap();
        }
        assert!(!write(out, &[File::plain("a", "1\n")]).unwrap());
        assert!(write(out, &[File::plain("a", "2\n")]).unwrap());
    }

    #[test]
    fn a_lock_file_that_cargo_rewrote_lasts_until_ours_changes() {
        let out = tempfile::tempdir().unwrap();
        let out = out.path();
        write(out, &[lock("1")]).unwrap();
        fs::write(out.join("Cargo.lock"), "trimmed").unwrap();
        assert!(!write(out, &[lock("1")]).unwrap());
        assert_eq!(text(out, "Cargo.lock"), "trimmed");
        assert!(write(out, &[lock("2")]).unwrap());
        assert_eq!(text(out, "Cargo.lock"), "2");
    }

    #[test]
    fn a_ledger_cannot_reach_outside_its_folder() {
        let root = tempfile::tempdir().unwrap();
        let (root, out) = (root.path(), root.path().join("out"));
        write(root, &[File::plain("outside", "1")]).unwrap();
        fs::create_dir(&out).unwrap();
        let ledger = text(root, LEDGER).replace("outside", "../outside");
        fs::write(out.join(LEDGER), ledger).unwrap();
        write(&out, &[File::plain("a", "1")]).unwrap();
        assert!(root.join("outside").exists());
    }
}
