//! How much of a disk may be filled by files that grow for as long as the daemon runs.

use std::os::fd::AsFd;

use goldeye_model::MAX_FILE_BYTES;

/// Enough for a swap of the largest weights, beside what the result log takes of it.
const RESERVE_BYTES: u64 = 4 * MAX_FILE_BYTES as u64;
/// A small disk, such as one in memory, keeps at most this part of itself free.
const RESERVE_DIVISOR: u64 = 4;

/// A disk's free space, and how much of it is to stay free.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    free_bytes: u64,
    pub reserve_bytes: u64,
}

impl Room {
    /// Of the disk that holds this file or folder, if it states its size.
    pub fn of(file: impl AsFd) -> Option<Self> {
        let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some(Self::new(bytes(disk.f_blocks), bytes(disk.f_bavail)))
    }

    fn new(disk_bytes: u64, free_bytes: u64) -> Self {
        Self { free_bytes, reserve_bytes: RESERVE_BYTES.min(disk_bytes / RESERVE_DIVISOR) }
    }

    /// The bytes that a recording may still take.
    pub fn for_recording(self) -> u64 {
        self.free_bytes.saturating_sub(self.reserve_bytes)
    }

    /// The result log may take half of the reserve, so that it goes on after a recording has filled the disk.
    pub fn for_results(self) -> u64 {
        self.free_bytes.saturating_sub(self.reserve_bytes / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_and_the_log_leave_room_for_the_largest_weights() {
        let free_bytes = 10 << 30;
        let room = Room::new(1 << 40, free_bytes);
        assert!(0 < room.for_recording() && room.for_recording() < room.for_results());
        assert!(free_bytes - room.for_results() > MAX_FILE_BYTES as u64);
        assert_eq!(Room::new(1 << 40, 1 << 20).for_results(), 0);
        assert_eq!(Room::new(8 << 20, 8 << 20).for_recording(), 6 << 20);
    }
}
