//! The libraries' errors as Python's exceptions.

use std::error::Error;
use std::io;

use goldeye_events::FormatError;
use goldeye_io::{ReadError, WriteError};
use goldeye_lab::LabError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keywords::respelt;

pyo3::create_exception!(goldeye, GoldeyeError, PyValueError, "An option or a file that goldeye cannot use.");

/// An `OSError` of the right kind if the system refused, and otherwise a `GoldeyeError`.
pub fn raise(error: impl Into<LabError>) -> PyErr {
    let error = error.into();
    let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
    let message = respelt(&causes().map(ToString::to_string).collect::<Vec<_>>().join(": "));
    let kind = match error.root() {
        LabError::Io(cause)
        | LabError::Read(ReadError::Io(cause))
        | LabError::Recording(FormatError::Io(cause)) => cause.raw_os_error().map(|_| cause.kind()),
        LabError::Write(WriteError::Exists(_)) => Some(io::ErrorKind::AlreadyExists),
        LabError::Write(WriteError::NoFolder { .. }) => Some(io::ErrorKind::NotFound),
        _ => causes().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind),
    };
    match kind {
        Some(kind) => io::Error::new(kind, message).into(),
        None => GoldeyeError::new_err(message),
    }
}
