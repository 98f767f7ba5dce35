//! The constants of the diffuser bench, and the grids that resolve it. Lengths are worked in micrometres.

use goldeye_optics::SettingsError;
use serde::{Deserialize, Serialize};

/// The most samples across the iris, and across the camera.
const MAX_GRID: usize = 4096;
/// The screen is sampled at least this finely.
const MAX_SCREEN_PITCH_UM: f64 = 5.0;
/// How much finer than its Nyquist rate the pupil is sampled, which leaves its filter room to fall.
const OVERSAMPLING: f64 = 1.2;
const SAMPLES_PER_SPECKLE: f64 = 2.5;

/// A laser, a mirror array, a diffuser with an iris right behind it, and a camera without a lens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub wavelength_nm: f64,
    pub mirror_um: f64,
    /// The mirrors across a target.
    pub mirrors: usize,
    /// The mirrors across a point source.
    pub point_mirrors: usize,
    /// From the mirrors to the diffuser.
    pub object_cm: f64,
    /// From the diffuser to the camera.
    pub camera_cm: f64,
    pub iris_mm: f64,
    /// The full width at half height of the speckle's correlation against the diffuser's shift.
    pub grain_um: f64,
    /// The share of the light that the diffuser does not scatter.
    pub ballistic: f64,
    pub pixel_um: f64,
    /// The camera's pixels across a frame.
    pub window: usize,
    /// The side of a frame, to which the window is binned.
    pub size: usize,
    /// Which diffuser.
    pub seed: u64,
}

impl Setup {
    /// The bench of Zhang and others, "Roles of scattered and ballistic photons in imaging through scattering
    /// media".
    pub const PAPER: Self = Self {
        wavelength_nm: 532.0,
        mirror_um: 13.7,
        mirrors: 64,
        point_mirrors: 3,
        object_cm: 16.0,
        camera_cm: 10.0,
        iris_mm: 5.0,
        grain_um: 36.0,
        ballistic: 0.0,
        pixel_um: 4.65,
        window: 512,
        size: 256,
        seed: 0,
    };

    /// Refuses a value out of range, and a bench that no grid within the limit resolves.
    pub fn validate(&self) -> Result<(), SettingsError> {
        for (name, value, min, max) in [
            ("wavelength-nm", self.wavelength_nm, 200.0, 12_000.0),
            ("mirror-um", self.mirror_um, 1.0, 100.0),
            ("mirrors", self.mirrors as f64, 28.0, 1024.0),
            ("point-mirrors", self.point_mirrors as f64, 1.0, 1024.0),
            ("object-cm", self.object_cm, 1.0, 1000.0),
            ("camera-cm", self.camera_cm, 1.0, 1000.0),
            ("iris-mm", self.iris_mm, 0.1, 20.0),
            ("grain-um", self.grain_um, 3.0, 5000.0),
            ("ballistic", self.ballistic, 0.0, 1.0),
            ("pixel-um", self.pixel_um, 0.5, 100.0),
            ("window", self.window as f64, 8.0, 8192.0),
            ("size", self.size as f64, 8.0, 2048.0),
        ] {
            if !(min..=max).contains(&value) {
                return Err(SettingsError::OutOfRange { name, value, min, max });
            }
        }
        let conflict = if self.size > self.window {
            "a frame cannot have more pixels than the window; lower size, or raise window"
        } else if self.screen_side() > MAX_GRID {
            "the iris would take over 4096 samples across; narrow the iris or the window, or raise the grain \
             or the distances"
        } else if self.size * self.samples_per_pixel() > MAX_GRID {
            "the camera would take over 4096 samples across; narrow the window, or raise the grain"
        } else {
            return Ok(());
        };
        Err(SettingsError::Conflict(conflict))
    }

    /// The pitch of a frame's pixels.
    pub fn frame_pixel_um(&self) -> f64 {
        self.pixel_um * self.window as f64 / self.size as f64
    }

    /// Wavelength x distance / iris: the speckle's size if the whole iris lights each pixel, and else its least.
    pub fn finest_speckle_um(&self) -> f64 {
        self.fresnel_areas()[1] / self.iris_um()
    }

    /// The pitch at which the screen is sampled: nothing that the iris passes may alias into the window.
    pub fn screen_pitch_um(&self) -> f64 {
        let curvature: f64 = self.fresnel_areas().iter().map(|area| self.iris_um() / 2.0 / area).sum();
        // The scattered light's spatial frequencies have a spread of about 0.375 / grain.
        let scattered = if self.ballistic < 1.0 { 1.5 / self.grain_um } else { 0.0 };
        let filter = 1.0 / self.pupil_pitch_um() - self.seen_frequency();
        (1.0 / (filter + filter.max(curvature + scattered))).min(MAX_SCREEN_PITCH_UM)
    }

    /// The screen's samples across the iris.
    pub fn screen_side(&self) -> usize {
        2 * (self.iris_um() / 2.0 / self.screen_pitch_um()).ceil() as usize
    }

    pub(super) fn iris_um(&self) -> f64 {
        self.iris_mm * 1e3
    }

    /// Wavelength x distance, before and after the diffuser.
    pub(super) fn fresnel_areas(&self) -> [f64; 2] {
        [self.object_cm, self.camera_cm].map(|cm| self.wavelength_nm * 1e-3 * cm * 1e4)
    }

    fn object_um(&self) -> f64 {
        self.mirror_um * self.mirrors.max(self.point_mirrors) as f64
    }

    /// The highest spatial frequency of the pupil that takes light from some mirror to some pixel.
    fn seen_frequency(&self) -> f64 {
        let [before, after] = self.fresnel_areas();
        (self.object_um() / before + self.pixel_um * self.window as f64 / after) / 2.0
    }

    /// The pitch that holds those frequencies.
    pub(super) fn pupil_pitch_um(&self) -> f64 {
        1.0 / (2.0 * OVERSAMPLING * self.seen_frequency())
    }

    /// The points across a frame's pixel at which its intensity is taken. A frame has an even number.
    pub(super) fn samples_per_pixel(&self) -> usize {
        let [before, after] = self.fresnel_areas();
        let projected_grain = self.grain_um * (before + after) / before;
        let fringe = (before + after) / self.object_um();
        let speckle = projected_grain.recip().hypot(fringe.recip()).recip().max(self.finest_speckle_um());
        let samples = ((SAMPLES_PER_SPECKLE * self.frame_pixel_um() / speckle).ceil() as usize).max(2);
        samples + samples * self.size % 2
    }
}
