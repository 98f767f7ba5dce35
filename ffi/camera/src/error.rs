//! What can go wrong with a camera, each with its remedy.

use std::path::PathBuf;

use goldeye_events::{Region, Size};

use crate::TriggerInput;
use crate::bias_file::BiasFileError;

/// Why a camera cannot be found, set up or read.
#[derive(Debug, thiserror::Error)]
pub enum CameraError {
    #[error(
        "a live camera needs OpenEB and goldeye's shim for it, but {} does not exist; install OpenEB \
         (3.1.2 for a Gen3 EVK1, else 4.6 or 5.x), then run `goldeye camera build-shim`",
        .0.display()
    )]
    NoShim(PathBuf),
    #[error(
        "the shim {} cannot be used ({reason}); if OpenEB or goldeye has changed, run \
         `goldeye camera build-shim --force`",
        path.display()
    )]
    BadShim { path: PathBuf, reason: String },
    #[error("no camera is connected; plug one into a USB 3 port, and check that `lsusb` shows it")]
    NoCamera,
    #[error(
        "no permission to use the camera at {}; install goldeye's udev rule, add this user to the group \
         `goldeye`, log in again and replug the camera",
        .0.display()
    )]
    NoPermission(PathBuf),
    #[error("another program holds the camera at {}; close it, or stop the goldeye service", .0.display())]
    Busy(PathBuf),
    #[error(
        "OpenEB {version} does not drive the camera with USB id {usb_id}; {needs}. Then run \
         `goldeye camera build-shim --force`"
    )]
    WrongOpenEb { version: String, usb_id: String, needs: &'static str },
    #[error(
        "OpenEB {version} does not list this EVK3 or EVK4, as happens when its firmware is below 3.8.0; update \
         the firmware with Prophesee's tool. If it is newer, install OpenEB's plugins"
    )]
    OldFirmware { version: String },
    #[error("no free camera has the serial {serial:?}; those found are {}", found.join(", "))]
    NoSuchSerial { serial: String, found: Vec<String> },
    #[error("OpenEB cannot {action} ({reason}); replug the camera, or set MV_LOG_LEVEL=TRACE to see more")]
    OpenEb { action: &'static str, reason: String },
    #[error("the camera was unplugged or failed ({0}); check its USB cable")]
    Unplugged(String),
    #[error("cannot turn on the {input} trigger input ({reason}); choose another with --trigger-input")]
    Trigger { input: TriggerInput, reason: String },
    #[error(
        "the camera cannot send pulses ({0}), and an EVK1 can only from system version 3.0.0; test its input \
         with your display's pulses instead: `goldeye record` a few seconds, and `goldeye info` lists the edges"
    )]
    NoPulses(String),
    #[error("this camera has no bias {name:?}; it has [{}]", known.join(", "))]
    UnknownBias { name: String, known: Vec<String> },
    #[error("the camera refused {name} = {value} ({reason}); see its manual for the range")]
    BiasRefused { name: String, value: i32, reason: String },
    #[error("the region {region} must hold a pixel and lie within the camera's {sensor}")]
    RegionOutside { region: Region, sensor: Size },
    #[error("cannot set the hardware region ({0}); leave it out, since a model crops its own")]
    RegionRefused(String),
    #[error(transparent)]
    BiasFile(#[from] BiasFileError),
}

impl CameraError {
    /// Makes an error of OpenEB's reason for not doing `action`.
    pub(crate) fn failed(action: &'static str) -> impl Fn(String) -> Self {
        move |reason| Self::OpenEb { action, reason }
    }
}
