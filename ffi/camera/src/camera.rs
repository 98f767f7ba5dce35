//! Finding a camera, setting it up and reading it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use goldeye_events::{Header, Region, Size, Stream, unlike_biases};
use openeb_sys::{GOLDEYE_TRIGGER_AUX, GOLDEYE_TRIGGER_LOOPBACK, GOLDEYE_TRIGGER_MAIN};
use serde::Serialize;

use crate::biases::{Sensor, Tuner};
use crate::shim::{Answer, Device};
use crate::{Biases, CameraError, CameraSettings, Driver, TriggerInput, usb};

/// The longest that a read waits, so that its caller stays responsive.
const READ_TIMEOUT_MS: u32 = 20;
/// A camera sends time words even in the dark, so one that is silent for this long has hung.
const MAX_SILENCE: Duration = Duration::from_secs(10);
const USB_3_MBIT_PER_S: u32 = 5000;

/// A camera that is connected and free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    pub serial: String,
    /// OpenEB's name for it: `integrator:plugin:serial`.
    pub name: String,
}

/// Lists the cameras. If there is none, the error says why not.
pub fn list(driver: Driver) -> Result<Vec<Listed>, CameraError> {
    let listed =
        |name: &str| Listed { serial: name.rsplit(':').next().unwrap_or(name).into(), name: name.into() };
    match driver.list() {
        Ok(names) if names.is_empty() => Err(usb::diagnose(&driver.version())),
        Ok(names) => Ok(names.lines().map(listed).collect()),
        Err(reason) => Err(match usb::diagnose(&driver.version()) {
            denied @ (CameraError::NoPermission(_) | CameraError::Busy(_)) => denied,
            _ => CameraError::failed("list the cameras")(reason),
        }),
    }
}

/// An open camera and its settings, as read back from it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CameraInfo {
    pub serial: String,
    /// OpenEB's name for it: `integrator:plugin:serial`.
    pub name: String,
    pub openeb_version: String,
    pub sensor: Size,
    /// What a RAW file of its bytes starts with.
    #[serde(skip)]
    pub header: Header,
    /// How to decode its bytes. The main channel is that of `trigger_input`.
    #[serde(skip)]
    pub stream: Stream,
    /// The speed of its USB link, if its plugin tells.
    pub usb_mbit_per_s: Option<u32>,
    pub biases: Biases,
    /// The values that set `biases` again. They differ where the sensor refuses what it reads back.
    #[serde(skip)]
    pub accepted_biases: Biases,
    pub region: Option<Region>,
    pub trigger_input: TriggerInput,
}

impl CameraInfo {
    /// The names of the biases that are neither read back nor accepted at the values of `trained`.
    pub fn biases_unlike(&self, trained: &Biases) -> Vec<String> {
        let unlike_accepted = unlike_biases(trained, &self.accepted_biases);
        let mut names = unlike_biases(trained, &self.biases);
        names.retain(|name| unlike_accepted.contains(name));
        names
    }

    /// The warning for a link that is slower than USB 3.
    pub fn slow_link(&self) -> Option<String> {
        let speed = self.usb_mbit_per_s.filter(|&speed| speed < USB_3_MBIT_PER_S)?;
        Some(format!(
            "the camera's link runs at {speed} Mbit/s, too slow for a busy scene; use a USB 3 port and cable"
        ))
    }

    /// One sentence for each of the `wanted` biases that the sensor has rounded or clamped.
    pub fn bias_differences(&self, wanted: &Biases) -> Vec<String> {
        let difference = |(name, wanted)| {
            let actual = self.biases.get(name).filter(|&actual| actual != wanted)?;
            Some(format!("{name} was set to {wanted}, and reads back as {actual}"))
        };
        wanted.iter().filter_map(difference).collect()
    }
}

/// An open camera.
pub struct Camera {
    device: Device,
    info: CameraInfo,
    tuner: Tuner,
    silent_since: Option<Instant>,
}

impl Camera {
    /// Opens the camera with that serial, or else the first, and sets it up. It does not stream yet.
    pub fn open(
        driver: Driver,
        serial: Option<&str>,
        settings: &CameraSettings,
    ) -> Result<Self, CameraError> {
        let mut settings = settings.clone();
        settings.read_bias_file()?;
        let cameras = list(driver)?;
        let wanted = |it: &&Listed| {
            serial.is_none_or(|serial| it.serial.eq_ignore_ascii_case(serial) || it.name == serial)
        };
        let listed = cameras.iter().find(wanted).ok_or_else(|| CameraError::NoSuchSerial {
            serial: serial.unwrap_or_default().into(),
            found: cameras.iter().map(|it| it.serial.clone()).collect(),
        })?;
        let mut device = driver.open(&listed.name).map_err(CameraError::failed("open the camera"))?;
        let info = device.describe().and_then(|text| describe(&text, listed, driver));
        let info = info.map_err(CameraError::failed("identify the camera"))?;
        let tuner = Tuner::new(&mut device)?;
        let mut camera = Self { device, info, tuner, silent_since: None };
        camera.set_biases(&settings.biases)?;
        camera.set_region(settings.region)?;
        camera.enable_trigger(settings.trigger_input)?;
        Ok(camera)
    }

    /// What the camera is, and how it is set now.
    pub fn info(&self) -> &CameraInfo {
        &self.info
    }

    /// Sets all of `wanted` or none, and reads every bias back.
    pub fn set_biases(&mut self, wanted: &Biases) -> Result<(), CameraError> {
        let outcome = self.tuner.set(&mut self.device, wanted);
        self.info.biases = self.tuner.read_back.clone();
        self.info.accepted_biases = self.tuner.accepted.clone();
        outcome
    }

    /// Turns off the pixels outside `region`, or with `None` turns all of them on.
    pub fn set_region(&mut self, region: Option<Region>) -> Result<(), CameraError> {
        let sensor = self.info.sensor;
        if let Some(region) = region.filter(|region| !region.fits(sensor)) {
            return Err(CameraError::RegionOutside { region, sensor });
        }
        if region != self.info.region {
            self.device.set_region(region).map_err(CameraError::RegionRefused)?;
            self.info.region = region;
        }
        Ok(())
    }

    fn enable_trigger(&mut self, input: TriggerInput) -> Result<(), CameraError> {
        let code = match input {
            TriggerInput::Main => GOLDEYE_TRIGGER_MAIN,
            TriggerInput::Aux => GOLDEYE_TRIGGER_AUX,
            TriggerInput::Loopback => GOLDEYE_TRIGGER_LOOPBACK,
            TriggerInput::Off => return Ok(()),
        };
        let id = self.device.enable_trigger(code).map_err(|reason| CameraError::Trigger { input, reason })?;
        self.info.trigger_input = input;
        self.info.stream.main_channel = Some(id);
        Ok(())
    }

    /// Sends a square wave to the trigger output and the loopback input, until the camera is closed.
    pub fn send_pulses(&mut self, period_us: u32) -> Result<(), CameraError> {
        self.device.send_pulses(period_us).map_err(CameraError::NoPulses)
    }

    /// Starts the stream. The sensor's clock starts anew.
    pub fn start(&mut self) -> Result<(), CameraError> {
        self.device.start().map_err(CameraError::failed("start the camera"))
    }

    /// The next raw bytes, or none after 20 ms. After an error the camera must be opened again.
    pub fn read(&mut self) -> Result<&[u8], CameraError> {
        let bytes = self.device.read(READ_TIMEOUT_MS).map_err(CameraError::Unplugged)?;
        self.silent_since = bytes.is_empty().then(|| self.silent_since.unwrap_or_else(Instant::now));
        if self.silent_since.is_some_and(|since| since.elapsed() > MAX_SILENCE) {
            return Err(CameraError::Unplugged(format!("it sent nothing for {} s", MAX_SILENCE.as_secs())));
        }
        Ok(bytes)
    }
}

impl Sensor for Device {
    fn read_biases(&mut self) -> Answer<Biases> {
        Ok(pairs(&self.biases()?).filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect())
    }

    fn write_bias(&mut self, name: &str, value: i32) -> Answer<()> {
        self.set_bias(name, value)
    }
}

fn pairs(text: &str) -> impl Iterator<Item = (String, String)> {
    text.lines().filter_map(|line| line.split_once(' ')).map(|(key, value)| (key.into(), value.into()))
}

/// A plugin's own header may hold no more than its name, so the layout is taken from the device.
fn describe(text: &str, listed: &Listed, driver: Driver) -> Result<CameraInfo, String> {
    let mut fields: BTreeMap<_, _> = pairs(text).collect();
    let mut take = |key| fields.remove(key).unwrap_or_default();
    let format = take("encoding");
    let geometry = format!("{}x{}", take("width"), take("height"));
    let usb_mbit_per_s = take("usb_mbit_per_s").parse().ok().filter(|&speed| speed > 0);
    let mut header = Header::default();
    fields.iter().for_each(|(key, value)| header.set(key, value));
    header.set("serial_number", &listed.serial);
    // The plugin's own line is kept, since Metavision 3 refuses one with options, and EVT2.1 needs them.
    if header.get("format").is_none_or(|own| own.split(';').next() != Some(&format)) {
        header.set("format", &format);
    }
    header.set("geometry", &geometry);
    let stream = header.stream().map_err(|error| error.to_string())?;
    header.set("evt", Header::new(stream.encoding, stream.sensor).get("evt").unwrap_or_default());
    Ok(CameraInfo {
        serial: listed.serial.clone(),
        name: listed.name.clone(),
        openeb_version: driver.version(),
        sensor: stream.sensor,
        header,
        stream,
        usb_mbit_per_s,
        biases: Biases::new(),
        accepted_biases: Biases::new(),
        region: None,
        trigger_input: TriggerInput::Off,
    })
}
