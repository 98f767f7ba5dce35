//! The display, the light and the pixels: all of a bench but the readout.

use rand::rngs::SmallRng;

use super::screen::{Held, Light};
use crate::blur::Patch;
use crate::camera::{Camera, Catch, Exposure, Lighting};
use crate::math::Noise;
use crate::projector::Projector;
use crate::{Geometry, Settings, SettingsError, fade};

/// What the display shows in each frame of a target.
#[derive(Clone, Copy)]
pub enum Programme<'a> {
    /// The projector's target, at these centres.
    Path(&'a [[f32; 2]]),
    Pictures(&'a [Vec<Patch>]),
}

pub struct Stage {
    pub settings: Settings,
    pub projector: Projector,
    pub camera: Camera,
    pub rng: SmallRng,
    noise: Noise,
}

impl Stage {
    pub fn new(settings: &Settings, camera_seed: u64, mut rng: SmallRng) -> Result<Self, SettingsError> {
        let projector = Projector::new(settings)?;
        let camera = Camera::new(settings, camera_seed, |x, y| projector.lamp(x, y));
        Ok(Self { settings: settings.clone(), projector, camera, noise: Noise::new(&mut rng), rng })
    }

    pub fn change_camera(&mut self, camera_seed: u64) {
        self.camera = Camera::new(&self.settings, camera_seed, |x, y| self.projector.lamp(x, y));
    }

    /// The time from the opening edge to the first frame.
    pub fn lead(&mut self, catch: &mut impl Catch) {
        self.camera.wait(self.settings.lead_us, &mut self.noise, catch);
        self.camera.add_noise_events(self.settings.lead_us, &mut self.rng, catch);
    }

    /// A frame of the programme, or of the gap after it.
    pub fn frame(&mut self, programme: Programme, frame: u32, catch: &mut impl Catch) {
        let Self { settings, projector, camera, noise, rng } = self;
        let lighting = match programme {
            Programme::Path(centres) => (centres.get(frame as usize))
                .map(|&centre| lighting(settings, fade(frame, settings.frames), projector.picture(centre))),
            Programme::Pictures(pictures) => {
                pictures.get(frame as usize).map(|patches| lighting(settings, 1.0, projector.spread(patches)))
            }
        };
        let lighting = lighting.unwrap_or(Lighting::Rest);
        let exposure = Exposure { lighting, length_us: settings.frame_us, flash: flash(settings, frame) };
        camera.expose(exposure, noise, catch);
        camera.add_noise_events(settings.frame_us, rng, catch);
    }

    /// One picture of a screen, which has no refresh flashes.
    pub fn hold(&mut self, Held { light, length_us }: Held, catch: &mut impl Catch) {
        let Self { settings, projector, camera, noise, rng } = self;
        let lighting = match light {
            Light::Blank => Lighting::Rest,
            Light::Tile { target, centre, level } => {
                projector.load(target);
                lighting(settings, level, projector.picture(centre))
            }
            Light::Patches(patches) => lighting(settings, 1.0, projector.spread(patches)),
        };
        camera.expose(Exposure { lighting, length_us, flash: 0.0 }, noise, catch);
        camera.add_noise_events(length_us, rng, catch);
    }

    /// One frame of the whole target at `centre`, and then `rest_frames` at rest.
    pub fn glimpse(&mut self, centre: [f32; 2], rest_frames: u32, catch: &mut impl Catch) {
        let Self { settings, projector, camera, noise, .. } = self;
        let lit = lighting(settings, 1.0, projector.picture(centre));
        for frame in 0..=rest_frames {
            let lighting = if frame == 0 { lit } else { Lighting::Rest };
            let flash = if frame == 0 { 0.0 } else { flash(settings, settings.frames + frame - 1) };
            camera.expose(Exposure { lighting, length_us: settings.frame_us, flash }, noise, catch);
        }
    }
}

/// In reflection, the target has appeared by the share `fade`.
fn lighting<'a>(settings: &Settings, fade: f64, light: &'a [f32]) -> Lighting<'a> {
    match settings.geometry {
        Geometry::Transmission => Lighting::Laser { light },
        Geometry::Reflection => Lighting::Shadow { light, depth: (settings.depth * fade) as f32 },
    }
}

/// E-ink refreshes as a target begins and as its gap does, with a dark frame and a normal one for each flash.
fn flash(settings: &Settings, frame: u32) -> f32 {
    let since_refresh = frame.checked_sub(settings.frames).unwrap_or(frame);
    let is_dark = since_refresh.is_multiple_of(2) && since_refresh / 2 < settings.flashes;
    if is_dark && settings.geometry == Geometry::Reflection { settings.flash_depth as f32 } else { 0.0 }
}
