//! Appends to the trace of `--record`.

use std::fs::File;
use std::io::{self, Write};

use sessc_ir::Time;

use super::{Line, Start};

pub struct Recorder {
    /// None after an error, since a trace with a gap would replay to false alarms.
    file: Option<File>,
}

impl Recorder {
    pub fn start(file: File, start: Start, at: Time) -> Recorder {
        let mut recorder = Recorder { file: Some(file) };
        recorder.write(&Line {
            start: Some(start),
            ..Line::time(at)
        });
        recorder
    }

    pub fn write(&mut self, line: &Line) {
        let Some(file) = &mut self.file else {
            return;
        };
        let text = serde_json::to_string(line).map_err(io::Error::from);
        if let Err(error) = text.and_then(|text| file.write_all((text + "\n").as_bytes())) {
            log!("recording has stopped: {error}");
            self.file = None;
        }
    }
}
