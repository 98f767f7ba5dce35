//! From the sizes of frames and objects to those of the network.

use goldeye_numerics::Separable;
use goldeye_train::{Result, TrainError};

use crate::card::Card;

/// Scales images of one size to another. One instance is one thread's.
pub struct Resizer {
    from: [usize; 2],
    /// None if nothing changes.
    map: Option<Separable>,
}

impl Resizer {
    pub fn new(from: [usize; 2], to: [usize; 2]) -> Self {
        Self::cropping(from, from, to)
    }

    fn cropping(from: [usize; 2], window: [usize; 2], to: [usize; 2]) -> Self {
        Self { from, map: (from != window || from != to).then(|| Separable::resizing(from, window, to)) }
    }

    /// From a frame to the network's square.
    pub(crate) fn of_frames(card: &Card) -> Self {
        Self::cropping(card.frame, card.window(), [card.network.side; 2])
    }

    /// From a frame to what the linear inverse sees, if there is one.
    pub(crate) fn for_linear(card: &Card) -> Option<Self> {
        Some(Self::cropping(card.frame, card.window(), card.linear?.seen))
    }

    /// The adjoint of a map to the size `to`, which carries a gradient back.
    pub(crate) fn transposed(&self, to: [usize; 2]) -> Self {
        Self { from: to, map: self.map.as_ref().map(Separable::transposed) }
    }

    pub fn of(&mut self, image: &[f32]) -> Result<Vec<f32>> {
        let [height, width] = self.from;
        if image.len() != height * width {
            return Err(TrainError::Data(format!(
                "an image of {width}x{height} cannot have {} pixels",
                image.len()
            )));
        }
        Ok(self.map.as_mut().map_or_else(|| image.to_vec(), |map| map.of(image)))
    }

    /// The scaled image with a mean of 0 and a variance of 1, so that exposure, black level and bit depth do not
    /// matter. A flat image becomes all 0.
    pub(crate) fn standardised(&mut self, image: &[f32]) -> Result<Vec<f32>> {
        let mut pixels = self.of(image)?;
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            pixels.iter().map(|&pixel| term(pixel.into())).sum::<f64>() / pixels.len() as f64
        };
        let mean = mean_of(&|pixel| pixel);
        let spread = mean_of(&|pixel| (pixel - mean).powi(2)).sqrt();
        if !spread.is_finite() {
            return Err(TrainError::Data("a frame holds values that are not finite".into()));
        }
        // Below this, what varies is the rounding of the scaling.
        let scale = if spread > 1e-6 * mean.abs() { spread.recip() } else { 0.0 };
        pixels.iter_mut().for_each(|pixel| *pixel = ((f64::from(*pixel) - mean) * scale) as f32);
        Ok(pixels)
    }
}
