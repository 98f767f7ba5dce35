//! How a turbid slab passes each spatial frequency, by diffusion theory.

use crate::Settings;

/// A slab with extrapolated boundaries, lit by a source one transport length deep.
pub struct Slab {
    thickness_mm: f64,
    source_mm: f64,
    extrapolation_mm: f64,
    /// `3 mu_a mu_tr`
    attenuation_squared: f64,
}

impl Slab {
    pub fn new(settings: &Settings) -> Self {
        let transport = settings.transport_per_mm();
        let n = settings.refractive_index;
        // Groenhuis's fit of the diffuse reflectance at the inside of a face.
        let reflectance = -1.440 / (n * n) + 0.710 / n + 0.668 + 0.0636 * n;
        Self {
            thickness_mm: settings.thickness_mm,
            source_mm: 1.0 / transport,
            extrapolation_mm: 2.0 / (3.0 * transport) * (1.0 + reflectance) / (1.0 - reflectance),
            attenuation_squared: 3.0 * settings.absorption_per_mm * transport,
        }
    }

    /// The modulation transfer function at `k` rad/mm; 1 at `k = 0`.
    pub fn transfer(&self, k: f64) -> f64 {
        (self.log_transmittance(k) - self.log_transmittance(0.0)).exp()
    }

    /// With `q^2 = k^2 + 3 mu_a mu_tr` and `e = q z_e`,
    /// `T = (sinh q z_0 + e cosh q z_0) / ((1 + e^2) sinh q L + 2 e cosh q L)`.
    /// The growing exponentials are taken out, since they overflow for a thick slab.
    fn log_transmittance(&self, k: f64) -> f64 {
        let q = (k * k + self.attenuation_squared).sqrt().max(1e-9);
        let e = q * self.extrapolation_mm;
        let log_mix = |depth_mm: f64, of_sinh: f64, of_cosh: f64| {
            let decay = (-2.0 * q * depth_mm).exp_m1();
            q * depth_mm + (-of_sinh * decay + of_cosh * (2.0 + decay)).ln()
        };
        log_mix(self.source_mm, 1.0, e) - log_mix(self.thickness_mm, 1.0 + e * e, 2.0 * e)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values come from the hyperbolic form, evaluated in NumPy.
    #[test]
    fn the_default_slab_passes_only_a_blob() {
        let slab = Slab::new(&Settings::default());
        for (k, expected) in [(0.0, 1.0), (0.5, 8.73391e-3), (1.0, 2.977_988e-5), (2.0, 5.345_517e-10)] {
            assert!((slab.transfer(k) / expected - 1.0).abs() < 1e-5, "{k}: {}", slab.transfer(k));
        }
    }

    #[test]
    fn extreme_slabs_stay_finite() {
        for absorption_per_mm in [0.0, 1.0] {
            let base = Settings { thickness_mm: 60.0, scattering_per_mm: 100.0, ..Settings::default() };
            let slab = Slab::new(&Settings { absorption_per_mm, anisotropy: 0.0, ..base });
            assert!([0.01, 1.0, 300.0].iter().all(|&k| (0.0..1.0).contains(&slab.transfer(k))));
        }
    }
}
