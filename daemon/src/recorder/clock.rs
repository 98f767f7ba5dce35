//! Notes beside a recording how the sensor's clock stands to the computer's.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use goldeye_lab::wall_clock::{ClockLog, ClockWatch};

const ROW_US: u64 = 1_000_000;

pub struct ClockWriter {
    file: File,
    watch: ClockWatch,
    latest_us: u64,
    /// The time in the last row.
    noted_us: Option<u64>,
}

impl ClockWriter {
    pub fn new(file: File) -> Self {
        Self { file, watch: ClockWatch::default(), latest_us: 0, noted_us: None }
    }

    /// The bytes that had `arrived` by then told the time up to `t_us`.
    pub fn observe(&mut self, t_us: u64, arrived: Instant) -> io::Result<()> {
        self.watch.observe(t_us, arrived);
        self.latest_us = t_us;
        if self.noted_us.is_none_or(|noted_us| noted_us.abs_diff(t_us) >= ROW_US) {
            self.note()
        } else {
            Ok(())
        }
    }

    pub fn close(&mut self) -> io::Result<()> {
        if self.noted_us < Some(self.latest_us) {
            self.note()?;
        }
        self.file.sync_all()
    }

    fn note(&mut self) -> io::Result<()> {
        let Some(time) = self.watch.wall_time(self.latest_us) else { return Ok(()) };
        self.noted_us = Some(self.latest_us);
        self.file.write_all(ClockLog::line(self.latest_us, time).as_bytes())
    }
}
