//! Every constant of the bench, with its default and its limits.

use goldeye_events::{MAX_SENSOR_SIDE, Region, Size};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::names::named;

/// Bounds a segment's memory: a whole VGA sensor for 100 frames.
const MAX_PIXEL_FRAMES: u64 = 1 << 25;
/// Bounds a segment's memory: a saturated camera for a second.
const MAX_NOISE_EVENTS: f64 = 5e7;

named! {
    /// On which side of the slab the light enters.
    #[derive(Default, Serialize, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Geometry for "geometry" {
        /// A bright target jumps about behind the slab, lit by a laser.
        #[default]
        Transmission = "transmission",
        /// A dark target fades in and out on a bright plane, lit from the camera's side.
        Reflection = "reflection",
    }
}

/// Why a bench cannot be built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingsError {
    #[error("the bench has no setting called {0:?}")]
    Unknown(String),
    #[error("{name} must be from {min} to {max}, not {value}")]
    OutOfRange { name: &'static str, value: f64, min: f64, max: f64 },
    #[error("{name} must be a whole number, not {value}")]
    NotWhole { name: &'static str, value: f64 },
    #[error("the bench's settings disagree: {0}")]
    Conflict(&'static str),
}

/// The description of one numeric field of [`Settings`], from which options and help are made.
pub struct Setting {
    pub name: &'static str,
    pub meaning: &'static str,
    pub min: f64,
    pub max: f64,
    whole: bool,
    read: fn(&Settings) -> f64,
    write: fn(&mut Settings, f64),
}

impl Setting {
    /// Its value in `settings`.
    pub fn value(&self, settings: &Settings) -> f64 {
        (self.read)(settings)
    }

    fn check(&self, value: f64) -> Result<(), SettingsError> {
        let &Self { name, min, max, .. } = self;
        if !(min..=max).contains(&value) {
            return Err(SettingsError::OutOfRange { name, value, min, max });
        }
        if self.whole && value.fract() != 0.0 {
            return Err(SettingsError::NotWhole { name, value });
        }
        Ok(())
    }
}

/// A field's name as options and files spell it.
const fn hyphenate<const N: usize>(name: &str) -> [u8; N] {
    let mut bytes = [b'-'; N];
    let mut index = 0;
    while index < N {
        if name.as_bytes()[index] != b'_' {
            bytes[index] = name.as_bytes()[index];
        }
        index += 1;
    }
    bytes
}

macro_rules! settings {
    ($(#[doc = $meaning:literal] $name:ident: $type:ty = $default:literal in $min:literal..=$max:literal,)*) => {
        /// A whole bench: slab, target, light, timing and camera.
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        #[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
        pub struct Settings {
            pub geometry: Geometry,
            pub sensor: Size,
            /// The pixels that see the slab. The optical axis meets its centre.
            pub region: Region,
            $(#[doc = $meaning] pub $name: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self {
                    geometry: Geometry::Transmission,
                    sensor: Size { width: 640, height: 480 },
                    region: Region { x: 256, y: 176, width: 128, height: 128 },
                    $($name: $default,)*
                }
            }
        }

        impl Settings {
            /// Every numeric field.
            pub const NUMBERS: &[Setting] = &[$(Setting {
                name: match str::from_utf8(&const { hyphenate::<{ stringify!($name).len() }>(stringify!($name)) }) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
                meaning: $meaning.trim_ascii(),
                min: $min as f64,
                max: $max as f64,
                whole: 0.5 as $type == 0 as $type,
                read: |settings| settings.$name as f64,
                write: |settings, value| settings.$name = value as $type,
            },)*];
        }
    };
}

/// Leaves out the flaws that a bench does not have.
impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("geometry", &self.geometry)?;
        map.serialize_entry("sensor", &self.sensor)?;
        map.serialize_entry("region", &self.region)?;
        let ideal = Self::default();
        let mut is_flaw = false;
        for setting in Self::NUMBERS {
            is_flaw |= setting.name == FIRST_FLAW;
            match setting.value(self) {
                value if is_flaw && value == setting.value(&ideal) => {}
                value if setting.whole => map.serialize_entry(setting.name, &(value as u64))?,
                value => map.serialize_entry(setting.name, &value)?,
            }
        }
        map.end()
    }
}

/// This setting, and those after it, describe what the ideal bench lacks.
const FIRST_FLAW: &str = "rig-seed";

settings! {
    /// Thickness of the slab
    thickness_mm: f64 = 12.0 in 2..=60,
    /// Scattering coefficient of the slab
    scattering_per_mm: f64 = 6.0 in 0.1..=100,
    /// Mean cosine of the scattering angle
    anisotropy: f64 = 0.9 in 0..=0.99,
    /// Absorption coefficient of the slab
    absorption_per_mm: f64 = 0.002 in 0..=1,
    /// Refractive index of the slab
    refractive_index: f64 = 1.41 in 1..=2,
    /// Width of a camera pixel on the slab
    pixel_mm: f64 = 0.5 in 0.01..=5,
    /// Width of the target's tile
    tile_mm: f64 = 28.0 in 1..=200,
    /// Shortest jump of the target between two frames
    min_jump_mm: f64 = 1.0 in 0..=100,
    /// Longest jump of the target between two frames
    max_jump_mm: f64 = 6.0 in 0..=100,
    /// How far the target strays from the axis, in x and in y; 0 holds it still
    range_mm: f64 = 10.0 in 0..=100,
    /// Stray light, as a share of a fully lit plane
    stray_light: f64 = 0.005 in 0.0001..=1,
    /// Transmission: contrast of the laser speckle, which is new in each frame
    speckle_contrast: f64 = 0.12 in 0..=1,
    /// Reflection: the fall in log intensity for a wholly black plane
    depth: f64 = 2.0 in 0..=5,
    /// Frames for each target
    frames: u32 = 18 in 1..=1000,
    /// Dark frames after each target
    gap_frames: u32 = 7 in 1..=1000,
    /// Length of a frame
    frame_us: u32 = 10_000 in 100..=1_000_000,
    /// How long the rising edge comes before the first frame
    lead_us: u32 = 0 in 0..=1_000_000,
    /// The falling edge is off by up to this, either way
    jitter_us: u32 = 0 in 0..=1_000_000,
    /// Mean change of log intensity for one event
    threshold: f64 = 0.15 in 0.05..=1,
    /// Relative spread of the threshold between pixels
    threshold_spread: f64 = 0.15 in 0..=0.5,
    /// Relative spread of the threshold between a pixel's two polarities
    polarity_spread: f64 = 0.05 in 0..=0.5,
    /// By which share the ON threshold exceeds the OFF threshold
    imbalance: f64 = 0.0 in -0.5..=0.5,
    /// Standard deviation of a pixel's log intensity, new in each frame
    pixel_noise: f64 = 0.02 in 0..=0.5,
    /// Time constant with which a pixel follows the light
    pixel_tau_us: u32 = 1000 in 1..=100_000,
    /// From a threshold crossing to its time stamp
    latency_us: u32 = 220 in 0..=100_000,
    /// How long a pixel is blind after an event
    refractory_us: u32 = 0 in 0..=100_000,
    /// Noise events of each pixel
    background_hz: f64 = 0.1 in 0..=200,
    /// How many pixels of the sensor are hot
    hot_pixel_count: u32 = 40 in 0..=100_000,
    /// Events of each hot pixel
    hot_hz: f64 = 500.0 in 0..=100_000,

    /// Fixes the beam's aim, the slab's faces and the keystone
    rig_seed: u32 = 0 in 0..=4_294_967_295u32,
    /// Radius at which the Gaussian beam or lamp has fallen to 1/e²; 0 is an even one
    beam_mm: f64 = 0.0 in 0..=10_000,
    /// The beam's aim is off by up to this, in x and in y
    beam_offset_mm: f64 = 0.0 in 0..=100,
    /// Relative spread of the transmission of each face of the slab, over some 5 mm
    unevenness: f64 = 0.0 in 0..=0.5,
    /// Barrel and keystone at the region's edge; pincushion if negative
    lens_distortion: f64 = 0.0 in -0.2..=0.2,
    /// Depth of the stray light's ripple
    ripple: f64 = 0.0 in 0..=0.9,
    /// Frequency of that ripple
    ripple_hz: f64 = 120.0 in 1..=200,
    /// Relative spread of the source's power from frame to frame
    source_noise: f64 = 0.0 in 0..=0.25,
    /// Reflection: E-ink's refresh flashes at the start of each target and gap
    flashes: u32 = 0 in 0..=10,
    /// Reflection: how far a flash takes the whole plane towards black
    flash_depth: f64 = 1.0 in 0..=1,
    /// Time constant of the photoreceptor at a light of 0.1; it goes as 1/light
    lag_us: u32 = 0 in 0..=100_000,
    /// Added to pixel-tau-us at a light of 0.1; it goes as 1/light
    low_pass_us: u32 = 0 in 0..=100_000,
    /// ON events of a pixel in steady light
    leak_hz: f64 = 0.0 in 0..=100,
    /// Noise events of a pixel in stray light alone; they go as 1/sqrt(light)
    shot_hz: f64 = 0.0 in 0..=100,
    /// Share of those events at which the pixel jumps to the present light
    noise_reset: f64 = 0.0 in 0..=1,
    /// Relative spread of a threshold that is drawn anew after each event
    threshold_noise: f64 = 0.0 in 0..=0.28,
    /// Standard deviation of the latency
    latency_jitter_us: u32 = 0 in 0..=10_000,
    /// Random walk of the log intensity in a second of stray light alone; it goes as 1/sqrt(light)
    brownian_noise: f64 = 0.0 in 0..=2,
    /// Millions of events a second, beyond which they queue and are stamped late; 0 is no limit
    readout_mev_per_s: f64 = 0.0 in 0..=10_000,
    /// How far the target keeps its course: 0 jumps in any direction, 0.9 is a smooth path and 1 a straight one
    smoothness: f64 = 0.0 in 0..=1,
}

impl Settings {
    /// The defaults of one geometry.
    pub fn new(geometry: Geometry) -> Self {
        let base = Self { geometry, ..Self::default() };
        match geometry {
            Geometry::Transmission => base,
            Geometry::Reflection => {
                Self { tile_mm: 42.0, range_mm: 0.0, frame_us: 22_000, gap_frames: 4, ..base }
            }
        }
    }

    /// Sets a numeric field by its name, with `_` or `-` between the words.
    pub fn set(&mut self, name: &str, value: f64) -> Result<(), SettingsError> {
        let field = name.replace('_', "-");
        let setting = Self::NUMBERS.iter().find(|setting| setting.name == field);
        let setting = setting.ok_or_else(|| SettingsError::Unknown(name.into()))?;
        setting.check(value)?;
        (setting.write)(self, value);
        Ok(())
    }

    /// Checks each limit, and that the fields agree with each other.
    pub fn validate(&self) -> Result<(), SettingsError> {
        Self::NUMBERS.iter().try_for_each(|setting| setting.check(setting.value(self)))?;
        let Self { sensor, region, .. } = *self;
        let pixel_frames = u64::from(region.width) * u64::from(region.height) * u64::from(self.frames);
        let pixel_hz = self.leak_hz + self.shot_hz + (self.brownian_noise / self.threshold).powi(2);
        let region_hz = pixel_hz * f64::from(region.width) * f64::from(region.height);
        let noise_events =
            (self.sensor_background_hz() + self.all_hot_hz() + region_hz) * self.period_us() as f64 / 1e6;
        let rules = [
            (sensor.width.max(sensor.height) <= MAX_SENSOR_SIDE, "the sensor may be 2048x2048 at most"),
            (region.fits(sensor), "the region must hold a pixel and lie within the sensor"),
            (self.min_jump_mm <= self.max_jump_mm, "min-jump-mm must not exceed max-jump-mm"),
            (
                self.jitter_us < self.frames.min(self.gap_frames) * self.frame_us,
                "jitter-us must be shorter than a target and than the gap after it",
            ),
            (
                self.thickness_mm * self.transport_per_mm() >= 1.0,
                "the slab is too clear for diffusion theory; raise thickness-mm or scattering-per-mm",
            ),
            (
                pixel_frames <= MAX_PIXEL_FRAMES,
                "the region's pixels times the frames may be 33 million at most; lower either",
            ),
            (
                noise_events <= MAX_NOISE_EVENTS,
                "a target may have 50 million noise events at most; lower background-hz, hot-hz or the \
                 pixels' noise",
            ),
            (
                self.readout_mev_per_s == 0.0 || self.readout_mev_per_s >= 0.01,
                "readout-mev-per-s must be at least 0.01, or 0 for no limit",
            ),
        ];
        rules
            .into_iter()
            .try_for_each(|(holds, rule)| holds.then_some(()).ok_or(SettingsError::Conflict(rule)))
    }

    /// The width and height of the region on the slab.
    pub fn region_mm(&self) -> [f64; 2] {
        [self.region.width, self.region.height].map(|pixels| f64::from(pixels) * self.pixel_mm)
    }

    /// The tile's width as a share of the region's.
    pub fn tile_span(&self) -> f32 {
        (self.tile_mm / self.region_mm()[0]) as f32
    }

    /// From one rising edge to the next.
    pub fn period_us(&self) -> u64 {
        u64::from(self.lead_us) + u64::from(self.frames + self.gap_frames) * u64::from(self.frame_us)
    }

    /// The medium in a few words, for a model's origin.
    pub fn medium(&self) -> String {
        let Self { thickness_mm, scattering_per_mm, anisotropy, geometry, .. } = self;
        format!(
            "simulated {thickness_mm} mm slab in {geometry}, scattering {scattering_per_mm}/mm, \
             anisotropy {anisotropy}"
        )
    }

    /// The transport coefficient, `mu_s (1 - g) + mu_a`.
    pub(crate) fn transport_per_mm(&self) -> f64 {
        self.scattering_per_mm * (1.0 - self.anisotropy) + self.absorption_per_mm
    }

    pub(crate) fn sensor_background_hz(&self) -> f64 {
        self.background_hz * f64::from(self.sensor.width) * f64::from(self.sensor.height)
    }

    pub(crate) fn all_hot_hz(&self) -> f64 {
        self.hot_hz * f64::from(self.hot_pixel_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_is_refused_by_name() {
        let mut settings = Settings::default();
        let mut refusal = |name, value| settings.set(name, value).unwrap_err().to_string();
        assert_eq!(refusal("thickness-mm", 61.0), "thickness-mm must be from 2 to 60, not 61");
        assert_eq!(refusal("threshold", f64::NAN), "threshold must be from 0.05 to 1, not NaN");
        assert_eq!(refusal("frames", 2.5), "frames must be a whole number, not 2.5");
        assert_eq!(refusal("colour", 1.0), "the bench has no setting called \"colour\"");
        assert_eq!(settings, Settings::default());
    }

    #[test]
    fn fields_must_agree() {
        let base = Settings::default;
        let faulty = [
            Settings { region: Region { x: 65_500, ..base().region }, ..base() },
            Settings { region: Region { height: 0, ..base().region }, ..base() },
            Settings { min_jump_mm: 7.0, ..base() },
            Settings { jitter_us: 70_000, ..base() },
            Settings { scattering_per_mm: 0.1, ..base() },
            Settings { background_hz: 200.0, frames: 100, ..base() },
        ];
        for settings in faulty {
            assert!(matches!(settings.validate(), Err(SettingsError::Conflict(_))), "{settings:?}");
        }
    }
}
