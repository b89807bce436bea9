//! The broker's state on disk: one file of changes, in the frames of a session store.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::registry::Change;
use crate::sessions::{Folder, OpenError, private_file, read_frame, write_frame};

const HEADER: &[u8] = br#"{"format":1}"#;
/// The file is rewritten once it is this much larger than twice its size after the last time.
const SLACK_BYTES: u64 = 8 << 20;

pub struct Journal {
    /// Keeps other processes out.
    _folder: Folder,
    path: PathBuf,
    /// None before the first rewrite, and after a write that may have left half a frame.
    file: Option<File>,
    size: u64,
    rewrite_at: u64,
}

impl Journal {
    /// Gives `redo` every stored change, oldest first.
    pub fn open(folder: &Path, redo: impl FnMut(Change)) -> Result<Journal, OpenError> {
        let journal = Journal {
            _folder: Folder::open(folder, None)?,
            path: folder.join("broker.log"),
            file: None,
            size: 0,
            rewrite_at: 0,
        };
        journal.read(redo).map_err(OpenError::at(&journal.path))?;
        Ok(journal)
    }

    fn read(&self, mut redo: impl FnMut(Change)) -> io::Result<()> {
        if !self.path.try_exists()? {
            return Ok(());
        }
        let mut file = BufReader::new(File::open(&self.path)?);
        if read_frame(&mut file)?.as_deref() != Some(HEADER) {
            return Err(io::Error::other("it is not a broker's state of format 1"));
        }
        while let Some(frame) = read_frame(&mut file)? {
            redo(rmp_serde::from_slice(&frame).map_err(io::Error::other)?);
        }
        Ok(())
    }

    pub fn needs_rewrite(&self) -> bool {
        self.file.is_none() || self.size > self.rewrite_at
    }

    pub fn rewrite(&mut self, snapshot: impl Iterator<Item = Change>) -> io::Result<()> {
        let draft = self.path.with_added_extension("new");
        let mut out = BufWriter::new(private_file().write(true).truncate(true).open(&draft)?);
        let mut header = Vec::new();
        write_frame(&mut header, HEADER)?;
        out.write_all(&header)?;
        for change in snapshot {
            out.write_all(&frames(&[change])?)?;
        }
        let file = out.into_inner()?;
        file.sync_all()?;
        self.size = file.metadata()?.len();
        fs::rename(draft, &self.path)?;
        self.rewrite_at = 2 * self.size + SLACK_BYTES;
        self.file = Some(file);
        Ok(())
    }

    pub fn append(&mut self, changes: &[Change]) -> io::Result<()> {
        let bytes = frames(changes)?;
        let mut file = self.file.take().ok_or(io::ErrorKind::NotFound)?;
        file.write_all(&bytes)?;
        self.size += bytes.len() as u64;
        self.file = Some(file);
        Ok(())
    }
}

fn frames(changes: &[Change]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for change in changes {
        let content = rmp_serde::to_vec(change).map_err(io::Error::other)?;
        write_frame(&mut bytes, &content)?;
    }
    Ok(bytes)
}
