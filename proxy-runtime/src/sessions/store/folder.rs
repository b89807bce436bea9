//! The files of a store, which only its owner can read and only one proxy can use.

use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use sessc_ir::Time;

pub const MIN_KEY_BYTES: usize = 32;

#[derive(Debug)]
pub enum OpenError {
    InUse(PathBuf),
    File(PathBuf, io::Error),
    /// A mode was set for a label that this role has no message with.
    UnknownLabel(String),
    /// An upgrade asks for other listeners or upstreams. The text says what the IR does.
    NeedsRestart(String),
    Store(io::Error),
    /// Why a shared store cannot be used, as a sentence.
    Shared(String),
    System(io::Error),
}

pub struct Folder {
    pub path: PathBuf,
    pub secret: Vec<u8>,
    pub last_alive: Option<Time>,
    /// Locked while the proxy runs. It holds the last time that the proxy was known to be up.
    lock: File,
}

/// Options that create a file for its owner alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// A digest of the key, to tell when it is the wrong one.
pub fn key_check(secret: &[u8]) -> String {
    blake3::hash(&blake3::derive_key("sessc key check", secret)).to_string()
}

/// Makes the names in a folder outlast a power cut.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    match cfg!(unix) {
        true => File::open(path)?.sync_all(),
        false => Ok(()),
    }
}

/// A copy from a backup may have been left open to others.
#[cfg(unix)]
fn make_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    match fs::metadata(path)?.permissions().mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(0o600)),
    }
}

fn read_or_make_key(path: &Path, may_make: bool) -> io::Result<Vec<u8>> {
    if !path.try_exists()? {
        if !may_make {
            let fault =
                "it is missing, and the stored sessions need the key that they were written with";
            return Err(io::Error::other(fault));
        }
        // Renamed into place, so that no crash leaves half a key.
        let draft = path.with_added_extension("new");
        let mut file = private_file().write(true).truncate(true).open(&draft)?;
        file.write_all(&random_bytes::<MIN_KEY_BYTES>()?)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        std::path::absolute(path)?
            .parent()
            .map_or(Ok(()), sync_folder)?;
    }
    read_key(path)
}

pub fn read_key(path: &Path) -> io::Result<Vec<u8>> {
    let secret = fs::read(path)?;
    if secret.len() < MIN_KEY_BYTES {
        let fault = format!("a key needs at least {MIN_KEY_BYTES} bytes");
        return Err(io::Error::other(fault));
    }
    Ok(secret)
}

impl Folder {
    pub fn open(path: &Path, key_file: Option<&Path>) -> Result<Folder, OpenError> {
        let failed = OpenError::at(path);
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(&failed)?;
        let lock = (private_file().read(true).write(true)).open(path.join("lock"));
        let mut lock = lock.map_err(&failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        let mut alive = [0; 8];
        let last_alive = (lock.read_exact(&mut alive).ok()).map(|()| i64::from_le_bytes(alive));
        let mut folder = Folder {
            path: path.into(),
            secret: Vec::new(),
            last_alive: last_alive.map(Time),
            lock,
        };
        let is_new = folder.segments().map_err(failed)?.is_empty();
        let own_key = path.join("key");
        let key = key_file.unwrap_or(&own_key);
        folder.secret = read_or_make_key(key, is_new).map_err(OpenError::at(key))?;
        #[cfg(unix)]
        if key_file.is_none()
            && let Err(error) = make_private(key)
        {
            log!("others can read {}: {error}", key.display());
        }
        Ok(folder)
    }

    /// Where the first segment of a start is written, until it is complete.
    pub fn draft_path(&self) -> PathBuf {
        self.path.join("sessions.new")
    }

    pub fn segment_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("sessions-{number:08}.log"))
    }

    /// The segments' numbers, in order.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|n| n.strip_prefix("sessions-"));
            numbers.extend(number.and_then(|n| n.strip_suffix(".log")?.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn note_alive(&mut self, now: Time) -> io::Result<()> {
        self.lock.rewind()?;
        self.lock.write_all(&now.0.to_le_bytes())
    }
}

impl OpenError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> OpenError + use<> {
        let path = path.to_path_buf();
        move |error| OpenError::File(path.clone(), error)
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OpenError::InUse(path) => write!(
                f,
                "the store {} is in use by another proxy or broker; give this one its own --state",
                path.display()
            ),
            OpenError::File(path, error) => write!(f, "cannot use {}: {error}", path.display()),
            OpenError::UnknownLabel(label) => {
                write!(f, "--mode names `{label}`, which is no label of this role")
            }
            OpenError::NeedsRestart(change) => {
                write!(f, "the protocol {change}, which takes a restart")
            }
            OpenError::Store(error) => write!(f, "the session store cannot be written: {error}"),
            OpenError::Shared(fault) => f.write_str(fault),
            OpenError::System(error) => write!(f, "cannot start: {error}"),
        }
    }
}

impl std::error::Error for OpenError {}
