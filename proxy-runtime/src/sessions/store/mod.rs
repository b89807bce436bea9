//! The embedded store: a folder of append-only segments.
//!
//! A change reaches the operating system before its message goes on, so it outlives the process.
//! It reaches the disk within about a second.

mod changes;
mod folder;
mod frames;

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::Time;

use super::{Edition, EditionId};
pub use changes::{Change, Whole};
use folder::sync_folder;
pub use folder::{
    Folder, MIN_KEY_BYTES, OpenError, key_check, private_file, random_bytes, read_key,
};
pub use frames::{Seal, read_frame, write_frame};

const FORMAT_VERSION: u32 = 2;
/// A segment is compacted once it is this much larger than twice what it has to hold.
const SLACK_BYTES: u64 = 8 << 20;
/// Changes that wait for a failing disk are dropped beyond this. A new segment then replaces them.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// What a buffer shrinks to after a large change.
const KEPT_ROOM: usize = 64 << 10;

/// The first frame of a segment, as JSON.
#[derive(Clone, Serialize, Deserialize)]
struct Header {
    format: u32,
    /// A digest of the key, to tell when it is the wrong one.
    key: String,
    sealed: bool,
    /// Format 1 has one IR for the whole segment.
    #[serde(default, skip_serializing)]
    ir: Option<serde_json::Value>,
}

pub struct Store {
    folder: Folder,
    header: Header,
    /// Numbered from 1.
    segment: u64,
    file: Option<Arc<File>>,
    /// The segment before, until the next flush.
    unflushed: Option<Arc<File>>,
    /// The editions whose IR is in the newest segment.
    declared: Vec<EditionId>,
    written: u64,
    compacted: Compacted,
    queued: Vec<u8>,
    /// The latest change. It is kept for its room.
    encoded: Vec<u8>,
    /// The last write failed, so the file may end in a part of a frame.
    torn: bool,
    has_gap: bool,
    seal: Seal,
}

/// The newest segment, as its compaction left it.
#[derive(Default)]
struct Compacted {
    /// The bytes before the first session.
    opening: u64,
    size: u64,
    sessions: usize,
}

/// Slow work that needs no lock on the store.
pub struct Flush {
    files: Vec<Arc<File>>,
    /// Present if it has a new segment.
    folder: Option<PathBuf>,
    obsolete: Vec<PathBuf>,
}

impl Store {
    pub fn open(path: &Path, key_file: Option<&Path>) -> Result<Store, OpenError> {
        let folder = Folder::open(path, key_file)?;
        let failed = OpenError::at(path);
        let header = Header {
            format: FORMAT_VERSION,
            key: key_check(&folder.secret),
            sealed: false,
            ir: None,
        };
        let segment = folder.segments().map_err(failed)?.pop().unwrap_or(0);
        Ok(Store {
            seal: Seal::new(&folder.secret),
            folder,
            header,
            segment,
            file: None,
            unflushed: None,
            declared: Vec::new(),
            written: 0,
            compacted: Compacted::default(),
            queued: Vec::new(),
            encoded: Vec::new(),
            torn: false,
            has_gap: false,
        })
    }

    pub fn secret(&self) -> &[u8] {
        &self.folder.secret
    }

    pub fn failure_to_open(&self) -> impl Fn(io::Error) -> OpenError + use<> {
        OpenError::at(&self.folder.path)
    }

    /// Gives every stored change, oldest first.
    pub fn read(
        &mut self,
        mut redo: impl FnMut(Change) -> io::Result<()>,
    ) -> Result<(), OpenError> {
        for segment in self.folder.segments().map_err(self.failure_to_open())? {
            let path = self.folder.segment_path(segment);
            (self.read_segment(&path, &mut redo)).map_err(OpenError::at(&path))?;
        }
        Ok(())
    }

    fn read_segment(
        &self,
        path: &Path,
        redo: &mut impl FnMut(Change) -> io::Result<()>,
    ) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let mut file = BufReader::new(File::open(path)?);
        let Some(frame) = read_frame(&mut file)? else {
            return Ok(());
        };
        let Versioned { format } = serde_json::from_slice(&frame)?;
        if !(1..=FORMAT_VERSION).contains(&format) {
            return Err(io::Error::other(format!(
                "it has format {format}, and this sessc reads formats 1 to {FORMAT_VERSION}"
            )));
        }
        let header: Header = serde_json::from_slice(&frame)?;
        if header.key != self.header.key {
            return Err(io::Error::other("it was written with another key"));
        }
        if let Some(ir) = header.ir {
            redo(Change::Edition(EditionId::default(), ir.to_string()))?;
        }
        while let Some(mut frame) = read_frame(&mut file)? {
            if header.sealed {
                frame = self.seal.open(&frame)?;
            }
            redo(rmp_serde::from_slice(&frame).map_err(io::Error::other)?)?;
        }
        Ok(())
    }

    /// Tells the newest segment from those before it.
    pub fn segment(&self) -> u32 {
        self.segment as u32
    }

    pub fn is_sealed(&self) -> bool {
        self.header.sealed
    }

    /// Once a segment is `sealed`, so are the later ones. `opening` is its first change.
    pub fn begin_segment(&mut self, sealed: bool, opening: &Change) -> io::Result<()> {
        self.write_queued()?;
        let header = Header {
            sealed: sealed || self.header.sealed,
            ..self.header.clone()
        };
        let mut start = Vec::new();
        write_frame(&mut start, &serde_json::to_vec(&header)?)?;
        let path = match self.file {
            Some(_) => self.folder.segment_path(self.segment + 1),
            None => self.folder.draft_path(),
        };
        let mut file = private_file().write(true).truncate(true).open(path)?;
        file.write_all(&start)?;
        self.header = header;
        self.segment += 1;
        self.unflushed = self.file.replace(Arc::new(file));
        self.declared.clear();
        self.written = start.len() as u64;
        self.has_gap = false;
        self.queue(opening);
        self.compacted.opening = self.written + self.queued.len() as u64;
        Ok(())
    }

    /// Puts the first segment in its place if it was `written`. So starts that fail or are killed,
    /// however many, leave nothing more for the next one to read.
    pub fn finish_start(&mut self, written: io::Result<()>, sessions: usize) -> io::Result<()> {
        let draft = self.folder.draft_path();
        written
            .and_then(|()| fs::rename(&draft, self.folder.segment_path(self.segment)))
            .inspect_err(|_| _ = fs::remove_file(&draft))?;
        self.finish_compaction(sessions).run()
    }

    /// Queues the edition's IR, unless the newest segment has it.
    pub fn declare(&mut self, edition: &Edition) {
        if !self.declared.contains(&edition.id) {
            self.declared.push(edition.id);
            match serde_json::to_string(&*edition.ir) {
                Ok(ir) => self.queue(&Change::Edition(edition.id, ir)),
                Err(_) => self.has_gap = true,
            }
        }
    }

    fn encode(&mut self, change: &Change) -> io::Result<()> {
        self.encoded.clear();
        self.encoded.shrink_to(KEPT_ROOM);
        rmp_serde::encode::write(&mut self.encoded, change).map_err(io::Error::other)?;
        match self.header.sealed {
            true => write_frame(&mut self.queued, &self.seal.close(&self.encoded)?),
            false => write_frame(&mut self.queued, &self.encoded),
        }
    }

    /// Keeps the change for the next write.
    pub fn queue(&mut self, change: &Change) {
        if self.has_gap || self.encode(change).is_err() {
            self.has_gap = true;
        } else if self.torn && self.queued.len() > MAX_QUEUED_BYTES {
            self.queued = Vec::new();
            self.has_gap = true;
        }
    }

    /// Writes the queued changes and this one. On an error, this one is not kept.
    pub fn write_now(&mut self, change: &Change) -> io::Result<()> {
        if self.has_gap {
            return Err(io::Error::other("earlier changes could not be written"));
        }
        let before = self.queued.len();
        let written = self.encode(change).and_then(|()| self.write_queued());
        written.inspect_err(|_| self.queued.truncate(before))
    }

    pub fn write_queued(&mut self) -> io::Result<()> {
        let Some(mut file) = self.file.as_deref() else {
            return Ok(());
        };
        if self.queued.is_empty() && !self.torn {
            return Ok(());
        }
        if self.torn {
            file.set_len(self.written)?;
            file.seek(SeekFrom::Start(self.written))?;
        }
        self.torn = true;
        file.write_all(&self.queued)?;
        self.torn = false;
        self.written += self.queued.len() as u64;
        self.queued.clear();
        self.queued.shrink_to(KEPT_ROOM);
        Ok(())
    }

    /// Changes were dropped, so only a new segment can bring the store up to date.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// What it has to hold shrinks as sessions are forgotten, even if nothing more is written.
    pub fn has_outgrown(&self, sessions: usize) -> bool {
        let then = &self.compacted;
        let each = then.size.saturating_sub(then.opening) / then.sessions.max(1) as u64;
        let needed = then.opening + each * sessions.min(then.sessions) as u64;
        self.written > 2 * needed + SLACK_BYTES
    }

    pub fn flush(&mut self) -> Flush {
        let before = self.unflushed.take();
        Flush {
            folder: before.as_ref().map(|_| self.folder.path.clone()),
            files: before.into_iter().chain(self.file.clone()).collect(),
            obsolete: Vec::new(),
        }
    }

    /// Call this once all the `sessions` are in the newest segment.
    pub fn finish_compaction(&mut self, sessions: usize) -> Flush {
        self.compacted.size = self.written;
        self.compacted.sessions = sessions;
        let older = self.folder.segments().unwrap_or_default().into_iter();
        let older = older.filter(|segment| *segment < self.segment);
        Flush {
            obsolete: older.map(|n| self.folder.segment_path(n)).collect(),
            folder: Some(self.folder.path.clone()),
            ..self.flush()
        }
    }

    /// Notes that the proxy is up, so that a restart can tell which deadlines it missed.
    pub fn note_alive(&mut self, now: Time) -> io::Result<()> {
        self.folder.note_alive(now)
    }

    pub fn last_alive(&self) -> Option<Time> {
        self.folder.last_alive
    }
}

impl Flush {
    pub fn run(self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| file.sync_data())?;
        self.folder.as_deref().map_or(Ok(()), sync_folder)?;
        self.obsolete.iter().try_for_each(fs::remove_file)
    }
}
