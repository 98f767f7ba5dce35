//! Maps between the planes of a bench: the display, the sensor and a model's region.

use serde::{Deserialize, Serialize};

use crate::recipe::Region;

/// A map of the plane. Each row `[a, b, c]` gives one coordinate, as `a x + b y + c`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine(pub [[f64; 3]; 2]);

impl Affine {
    pub const IDENTITY: Self = Self::scaling([1.0; 2], [0.0; 2]);

    /// `scale * point + shift`, along each axis.
    pub const fn scaling(scale: [f64; 2], shift: [f64; 2]) -> Self {
        Self([[scale[0], 0.0, shift[0]], [0.0, scale[1], shift[1]]])
    }

    /// Negates x if `mirrored`, then turns clockwise (y is down) and scales, all about the origin.
    pub fn pose(mirrored: bool, turn_deg: f64, scale: f64) -> Self {
        let (sin, cos) = turn_deg.to_radians().sin_cos();
        let flip = if mirrored { -scale } else { scale };
        Self([[flip * cos, -scale * sin, 0.0], [flip * sin, scale * cos, 0.0]])
    }

    /// From 0..1 across `region` to sensor pixels.
    pub fn onto(region: Region) -> Self {
        Self::scaling([region.width, region.height].map(f64::from), [region.x, region.y].map(f64::from))
    }

    /// From sensor pixels to 0..1 across `region`, which must hold a pixel.
    pub fn across(region: Region) -> Self {
        let [x, y, width, height] = [region.x, region.y, region.width, region.height].map(f64::from);
        Self::scaling([1.0 / width, 1.0 / height], [-x / width, -y / height])
    }

    /// From 0..1 across a square of this side to lengths from its centre.
    pub const fn centred(side: f64) -> Self {
        Self::scaling([side; 2], [-side / 2.0; 2])
    }

    #[inline]
    pub fn apply(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// This map, followed by `next`.
    pub fn then(&self, next: &Self) -> Self {
        let [x, y] = self.0;
        Self(next.0.map(|[a, b, c]| [a * x[0] + b * y[0], a * x[1] + b * y[1], a * x[2] + b * y[2] + c]))
    }

    fn determinant(&self) -> f64 {
        self.0[0][0] * self.0[1][1] - self.0[0][1] * self.0[1][0]
    }

    /// `None` if the map is not finite, or flattens the plane to a hundredth.
    pub fn inverse(&self) -> Option<Self> {
        let [[a, b, c], [d, e, f]] = self.0;
        let det = self.determinant();
        let inverse = [[e, -b, b * f - c * e], [-d, a, c * d - a * f]].map(|row| row.map(|v| v / det));
        let sound = det.abs() > 0.01 * (a * a + b * b + d * d + e * e)
            && inverse.as_flattened().iter().all(|value| value.is_finite());
        sound.then_some(Self(inverse))
    }

    pub fn is_mirrored(&self) -> bool {
        self.determinant() < 0.0
    }

    /// The turn of the nearest [`pose`](Self::pose), from -180 to 180.
    pub fn turn_deg(&self) -> f64 {
        let [[a, b, _], [d, e, _]] = self.0;
        let flip = self.determinant().signum();
        (flip * d - b).atan2(flip * a + e).to_degrees()
    }

    /// By how much lengths grow, as a geometric mean over directions.
    pub fn scale(&self) -> f64 {
        self.determinant().abs().sqrt()
    }
}

/// Where a model's region lies on the display. Millimetres count from the display's centre, along its rows and
/// down its columns, however its image is mirrored or turned on the way to the camera.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// From 0..1 across the region to millimetres.
    pub region_to_mm: Affine,
    /// The side of the square on the display across which labels run from 0 to 1.
    pub field_mm: f64,
}

impl Calibration {
    /// From the map of label positions to sensor pixels, if that can be undone.
    pub fn new(labels_to_pixels: &Affine, field_mm: f64, region: Region) -> Option<Self> {
        let region_to_labels = Affine::onto(region).then(&labels_to_pixels.inverse()?);
        Some(Self { region_to_mm: region_to_labels.then(&Affine::centred(field_mm)), field_mm })
    }

    /// A position in the region, in millimetres on the display.
    pub fn to_mm(&self, position: [f32; 2]) -> [f64; 2] {
        self.region_to_mm.apply(position.map(f64::from))
    }

    /// The reverse of [`new`](Self::new).
    pub fn labels_to_pixels(&self, region: Region) -> Option<Affine> {
        Some(Affine::centred(self.field_mm).then(&self.region_to_mm.inverse()?).then(&Affine::onto(region)))
    }

    /// What a sensor pixel spans on the display.
    pub fn mm_per_pixel(&self, region: Region) -> f64 {
        Affine::across(region).then(&self.region_to_mm).scale()
    }

    /// The same bench, seen through another region.
    pub fn moved(self, from: Region, to: Region) -> Self {
        let change = Affine::onto(to).then(&Affine::across(from));
        if from == to { self } else { Self { region_to_mm: change.then(&self.region_to_mm), ..self } }
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.region_to_mm.inverse().is_some() && self.field_mm.is_finite() && self.field_mm > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pose_is_read_back_and_a_calibration_undoes_it_through_any_region() {
        let first = "256,176,128,128".parse().unwrap();
        let second = "200,100,300,200".parse().unwrap();
        for (mirrored, turn_deg) in [(false, 30.0), (true, -100.0), (true, 0.0)] {
            let pose = Affine::pose(mirrored, turn_deg, 2.5);
            assert_eq!(pose.is_mirrored(), mirrored);
            assert!((pose.turn_deg() - turn_deg).abs() < 1e-9 && (pose.scale() - 2.5).abs() < 1e-9);

            let map = Affine::centred(64.0).then(&pose).then(&Affine::scaling([1.0; 2], [320.0, 240.0]));
            let calibration = Calibration::new(&map, 64.0, first).unwrap().moved(first, second);
            let seen = map.then(&Affine::across(second)).apply([0.75, 0.375]);
            let [x, y] = calibration.to_mm(seen.map(|share| share as f32));
            assert!((x - 16.0).abs() < 1e-4 && (y + 8.0).abs() < 1e-4, "{x} {y}");
        }
        assert_eq!(Affine([[1.0, 2.0, 0.0], [2.0, 4.0, 0.0]]).inverse(), None);
    }
}
