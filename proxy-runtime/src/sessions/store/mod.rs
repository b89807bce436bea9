//! The embedded store: a folder of append-only segments.
//!
//! A change reaches the operating system before its message goes on, so it outlives the process.
//! It reaches the disk within about a second.

mod folder;
mod frames;

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::session::{Event, Session};
use sessc_ir::{Ir, Time};

use super::table::{Attachment, Key};
pub use folder::{Folder, OpenError, private_file, random_secret};
use frames::Seal;
pub use frames::{read_frame, write_frame};

const FORMAT_VERSION: u32 = 1;
/// A segment is compacted once it is this much larger than twice its size after the last time.
const SLACK_BYTES: u64 = 8 << 20;
/// Changes that wait for a failing disk are dropped beyond this. A new segment then replaces them.
const MAX_QUEUED_BYTES: usize = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[allow(
    clippy::large_enum_variant,
    reason = "one at a time is written or read"
)]
pub enum Change<'a> {
    /// A whole session, with the time of its last activity.
    Snapshot(Key, Time, Cow<'a, Session>),
    Step(Key, Time, Cow<'a, Event>),
    Attach(Key, Cow<'a, Attachment>),
    Rename(Key, Key),
    Remove(Key),
    /// Fingerprints of keys.
    Evicted(Vec<u64>),
    Ledger(Key, Cow<'a, Attachment>),
}

/// Which IR a segment's sessions run under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    ThisIr,
    OtherIr,
}

/// The first frame of a segment, as JSON.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// A digest of the key, to tell when it is the wrong one.
    key: String,
    sealed: bool,
    ir: serde_json::Value,
}

pub struct Store {
    folder: Folder,
    header: Header,
    /// Numbered from 1.
    segment: u64,
    file: Option<Arc<File>>,
    written: u64,
    compacted_size: u64,
    queued: Vec<u8>,
    /// The last write failed, so the file may end in a part of a frame.
    torn: bool,
    has_gap: bool,
    seal: Seal,
}

/// Slow work that needs no lock on the store.
pub struct Flush {
    file: Option<Arc<File>>,
    folder: PathBuf,
    obsolete: Vec<PathBuf>,
}

impl Store {
    pub fn open(
        path: &Path,
        key_file: Option<&Path>,
        ir: &Ir,
        sealed: bool,
    ) -> Result<Store, OpenError> {
        let folder = Folder::open(path, key_file)?;
        let failed = OpenError::at(path);
        let header = Header {
            format: FORMAT_VERSION,
            key: blake3::hash(&blake3::derive_key("sessc key check", &folder.secret)).to_string(),
            sealed,
            ir: serde_json::to_value(ir).map_err(|error| failed(error.into()))?,
        };
        let segment = folder.segments().map_err(failed)?.pop().unwrap_or(0);
        Ok(Store {
            seal: Seal::new(&folder.secret),
            folder,
            header,
            segment,
            file: None,
            written: 0,
            compacted_size: 0,
            queued: Vec::new(),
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
    pub fn read(&mut self, mut redo: impl FnMut(Origin, Change)) -> Result<(), OpenError> {
        for segment in self.folder.segments().map_err(self.failure_to_open())? {
            let path = self.folder.segment_path(segment);
            (self.read_segment(&path, &mut redo)).map_err(OpenError::at(&path))?;
        }
        Ok(())
    }

    fn read_segment(&self, path: &Path, redo: &mut impl FnMut(Origin, Change)) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let mut file = BufReader::new(File::open(path)?);
        let Some(frame) = read_frame(&mut file)? else {
            return Ok(());
        };
        let Versioned { format } = serde_json::from_slice(&frame)?;
        if format != FORMAT_VERSION {
            return Err(io::Error::other(format!(
                "it has format {format}, and this sessc reads format {FORMAT_VERSION}"
            )));
        }
        let header: Header = serde_json::from_slice(&frame)?;
        if header.key != self.header.key {
            return Err(io::Error::other("it was written with another key"));
        }
        let origin = match meaning(&header.ir) == meaning(&self.header.ir) {
            true => Origin::ThisIr,
            false => Origin::OtherIr,
        };
        while let Some(mut frame) = read_frame(&mut file)? {
            if header.sealed {
                frame = self.seal.open(&frame)?;
            }
            let change = rmp_serde::from_slice(&frame).map_err(io::Error::other)?;
            redo(origin, change);
        }
        Ok(())
    }

    pub fn segment(&self) -> u64 {
        self.segment
    }

    pub fn begin_segment(&mut self) -> io::Result<()> {
        self.write_queued()?;
        let mut start = Vec::new();
        write_frame(&mut start, &serde_json::to_vec(&self.header)?)?;
        let path = self.folder.segment_path(self.segment + 1);
        let mut file = private_file().write(true).truncate(true).open(path)?;
        file.write_all(&start)?;
        self.segment += 1;
        self.file = Some(Arc::new(file));
        self.written = start.len() as u64;
        self.has_gap = false;
        Ok(())
    }

    fn encode(&mut self, change: &Change) -> io::Result<()> {
        let mut bytes = rmp_serde::to_vec(change).map_err(io::Error::other)?;
        if self.header.sealed {
            bytes = self.seal.close(&bytes)?;
        }
        write_frame(&mut self.queued, &bytes)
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
        self.queued.shrink_to(1 << 16);
        Ok(())
    }

    /// Changes were dropped, so only a new segment can bring the store up to date.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    pub fn has_outgrown(&self) -> bool {
        self.written > 2 * self.compacted_size + SLACK_BYTES
    }

    pub fn flush(&self) -> Flush {
        Flush {
            file: self.file.clone(),
            folder: self.folder.path.clone(),
            obsolete: Vec::new(),
        }
    }

    /// Call this once every session is in the newest segment.
    pub fn finish_compaction(&mut self) -> Flush {
        self.compacted_size = self.written;
        let older = self.folder.segments().unwrap_or_default().into_iter();
        let older = older.filter(|segment| *segment < self.segment);
        Flush {
            obsolete: older.map(|n| self.folder.segment_path(n)).collect(),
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
        self.file.map_or(Ok(()), |file| file.sync_data())?;
        if cfg!(unix) && !self.obsolete.is_empty() {
            File::open(self.folder)?.sync_all()?;
        }
        self.obsolete.iter().try_for_each(fs::remove_file)
    }
}

/// An IR's machines without their line numbers and quotations, which an edit to a comment changes.
fn meaning(ir: &serde_json::Value) -> serde_json::Value {
    fn strip(json: &mut serde_json::Value) {
        match json {
            serde_json::Value::Array(items) => items.iter_mut().for_each(strip),
            serde_json::Value::Object(members) => {
                members.retain(|name, _| name != "source" && name != "clause");
                members.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let parts = ["/monitor", "/component/messages", "/component/mediator"];
    let mut meaning = parts.iter().map(|part| ir.pointer(part).cloned()).collect();
    strip(&mut meaning);
    meaning
}
