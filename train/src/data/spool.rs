//! Records kept in memory up to a budget, and beyond it in a nameless file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytemuck::Pod;

use crate::error::{Result, TrainError};

/// Where a data set may be kept.
#[derive(Clone, Debug)]
pub struct Storage {
    pub memory_bytes: usize,
    /// Holds what does not fit. The file has no name, so nothing is left behind, even by a crash.
    pub folder: PathBuf,
}

impl Default for Storage {
    fn default() -> Self {
        Self { memory_bytes: 2 << 30, folder: std::env::temp_dir() }
    }
}

enum Record<T> {
    InMemory(Box<[T]>),
    OnDisk { offset: u64, len: usize },
}

pub struct Spool<T> {
    storage: Storage,
    records: Vec<Record<T>>,
    file: Option<File>,
    file_len: u64,
}

impl<T: Pod> Spool<T> {
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), records: vec![], file: None, file_len: 0 }
    }

    fn failed(&self, cause: std::io::Error) -> TrainError {
        TrainError::Io {
            action: format!("cannot keep the data set in {}", self.storage.folder.display()),
            cause,
        }
    }

    pub fn push(&mut self, values: &[T]) -> Result<()> {
        if let Some(left) = self.storage.memory_bytes.checked_sub(size_of_val(values)) {
            self.storage.memory_bytes = left;
            self.records.push(Record::InMemory(values.into()));
            return Ok(());
        }
        let file = self
            .file
            .take()
            .map_or_else(|| tempfile::tempfile_in(&self.storage.folder), Ok)
            .map_err(|cause| self.failed(cause))?;
        self.file
            .insert(file)
            .write_all_at(bytemuck::cast_slice(values), self.file_len)
            .map_err(|cause| self.failed(cause))?;
        self.records.push(Record::OnDisk { offset: self.file_len, len: values.len() });
        self.file_len += size_of_val(values) as u64;
        Ok(())
    }

    pub fn get(&self, index: usize) -> Result<Vec<T>> {
        match self.records[index] {
            Record::InMemory(ref values) => Ok(values.to_vec()),
            Record::OnDisk { offset, len } => {
                let mut values = vec![T::zeroed(); len];
                let file = self.file.as_ref().expect("a record is in it");
                file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset)
                    .map_err(|cause| self.failed(cause))?;
                Ok(values)
            }
        }
    }
}
