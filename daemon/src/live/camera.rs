//! The live camera as a source. Whatever is wrong with it is shown and retried.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use goldeye_camera::{Biases, Camera, CameraError, CameraInfo, CameraSettings, Driver};
use goldeye_events::Region;
use goldeye_proto::{CameraChange, SourceKind};

use super::board::region_from_proto;
use super::source::{Feed, Plan, Source, WallClock};

/// Between two tries there are this many short waits, after each of which a stop is noticed.
const RETRY_WAITS: u32 = 20;
const WAIT: Duration = Duration::from_millis(50);

/// The camera with that serial, or else the first that appears.
pub fn plan(serial: Option<String>, settings: CameraSettings) -> Plan {
    let name = serial.as_deref().map_or_else(|| "camera".into(), name);
    let source = Box::new(CameraSource { driver: None, serial, settings });
    Plan {
        source,
        kind: SourceKind::Camera,
        name,
        simulated: false,
        waits: false,
        speed: 1.0,
        display: None,
        wall_clock: WallClock::Arrival,
    }
}

fn name(serial: &str) -> String {
    format!("camera {serial}")
}

struct CameraSource {
    driver: Option<Driver>,
    /// Once a camera has been opened, no other takes its place.
    serial: Option<String>,
    /// With every change that the camera has taken, for the next time that it is opened.
    settings: CameraSettings,
}

impl Source for CameraSource {
    fn run(mut self: Box<Self>, feed: &mut Feed) -> Result<()> {
        while !feed.stopping() {
            match self.open() {
                Ok(mut camera) => {
                    let info = camera.info();
                    feed.camera_settings(info.clone());
                    feed.start(&name(&info.serial), &info.header, info.stream)?;
                    // The recording ends before the camera is closed, which can hang or end the process.
                    match self.stream(&mut camera, feed) {
                        Ok(()) => feed.end_recording(),
                        Err(fault) => feed.retrying(fault.to_string()),
                    }
                }
                Err(fault) => feed.retrying(fault.to_string()),
            }
            for _ in 0..RETRY_WAITS {
                if !feed.stopping() {
                    thread::sleep(WAIT);
                    feed.idle();
                }
            }
        }
        Ok(())
    }
}

impl CameraSource {
    fn open(&mut self) -> Result<Camera, CameraError> {
        let driver = self.driver.map_or_else(|| Driver::load(self.settings.shim.as_deref()), Ok)?;
        self.driver = Some(driver);
        let mut camera = Camera::open(driver, self.serial.as_deref(), &self.settings)?;
        camera.start()?;
        self.serial = Some(camera.info().serial.clone());
        let CameraInfo { name, openeb_version, .. } = camera.info();
        tracing::info!("opened the camera {} with OpenEB {openeb_version}", name.escape_debug());
        log_differences(&camera, &self.settings.biases);
        Ok(camera)
    }

    /// Returns when the daemon stops or the camera fails.
    fn stream(&mut self, camera: &mut Camera, feed: &mut Feed) -> Result<(), CameraError> {
        while !feed.stopping() {
            match camera.read()? {
                [] => feed.idle(),
                bytes => feed.send(bytes),
            }
            if let Some(request) = feed.camera_request() {
                let outcome = self.change(camera, &request.change);
                feed.camera_settings(camera.info().clone());
                request.answer(outcome.map_err(|refusal| refusal.to_string()));
            }
        }
        Ok(())
    }

    /// Makes all of the change, or none.
    fn change(&mut self, camera: &mut Camera, change: &CameraChange) -> Result<(), CameraError> {
        let whole = Region::whole(camera.info().sensor);
        let region = change.region.map(region_from_proto).or(self.settings.region).filter(|&it| it != whole);
        camera.set_region(region)?;
        if let Err(refusal) = camera.set_biases(&change.biases) {
            camera.set_region(self.settings.region)?;
            return Err(refusal);
        }
        log_differences(camera, &change.biases);
        self.settings.region = region;
        self.settings.biases = camera.info().accepted_biases.clone();
        Ok(())
    }
}

fn log_differences(camera: &Camera, wanted: &Biases) {
    camera.info().bias_differences(wanted).iter().for_each(|difference| tracing::warn!("{difference}"));
}
