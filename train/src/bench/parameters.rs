//! The numbers of a bench that a fit may change, and what is believed of each beforehand.

use goldeye_model::front_end::bench::{Field, MeasuredBench};
use goldeye_model::front_end::{Linear, Offset};

use super::residual::Evidence;

/// How much of the bench a fit may change. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Freedom {
    /// The blur, the light's strength, where the labels lie, and the pixels' response.
    Blob,
    /// The tile's size and turn on the sensor.
    Tile,
}

/// What a fit takes the light to be like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evenness {
    Even,
    /// With a Gaussian beam. Without the bumps, a free exit field would trade against it and against the scale.
    Beam,
    /// Also with an exit field, a bent lens, and the bumps that the fields have knots for.
    Uneven,
}

pub(super) struct Parameter<'a> {
    value: &'a mut f32,
    /// The size of a change that matters. If it is None, changes are factors.
    unit: Option<f32>,
    /// In units, about 0. Infinite if nothing is believed.
    pub spread: f32,
    /// Whether it is of the pixels' response, and not of the light.
    pub is_response: bool,
}

impl<'a> Parameter<'a> {
    fn free(value: &'a mut f32, unit: f32) -> Self {
        Self { value, unit: Some(unit), spread: f32::INFINITY, is_response: false }
    }

    fn factor(value: &'a mut f32) -> Self {
        Self { unit: None, ..Self::free(value, 1.0) }
    }

    fn near_zero(value: &'a mut f32, spread: f32) -> Self {
        Self { spread, ..Self::free(value, 1.0) }
    }

    pub fn change(&mut self, units: f32) {
        match self.unit {
            Some(unit) => *self.value += units * unit,
            None => *self.value *= units.exp(),
        }
    }

    /// How many spreads it lies from what was believed.
    pub fn surprise(&self) -> f32 {
        *self.value / self.spread
    }
}

fn parts(Offset { x, y }: &mut Offset) -> [&mut f32; 2] {
    [x, y]
}

fn entries(Linear { of_x, of_y }: &mut Linear) -> impl Iterator<Item = &mut f32> {
    parts(of_x).into_iter().chain(parts(of_y))
}

/// A beam may be narrow and badly aimed, but a lens vignettes little.
const BEAM_SPREAD: f32 = 1.0;
const VIGNETTING_SPREAD: f32 = 0.1;
const BUMP_SPREAD: f32 = 0.08;
const BEND_SPREAD: f32 = 0.03;
const BLUR_SHAPE_SPREAD: f32 = 0.5;
const RESPONSE_SPREAD: f32 = 1.0;

fn of_field(field: &mut Field, spread: f32) -> impl Iterator<Item = Parameter<'_>> {
    let quadratic = field.quadratic.iter_mut().map(move |term| Parameter::near_zero(term, spread));
    quadratic.chain(field.knots.iter_mut().map(|knot| Parameter::near_zero(knot, BUMP_SPREAD)))
}

/// Those of the response come last. The labels' scale is free only if the target moves.
pub(super) fn parameters<'a>(
    bench: &'a mut MeasuredBench,
    freedom: Freedom,
    evenness: Evenness,
    evidence: Evidence,
) -> Vec<Parameter<'a>> {
    let MeasuredBench { light, response, labels, .. } = bench;
    let mut all = vec![
        Parameter::factor(&mut light.gain),
        Parameter::factor(&mut light.blur.width_pixels),
        Parameter::factor(&mut light.blur.tails),
    ];
    if !evidence.is_linear() {
        all.push(Parameter::free(&mut light.saturation, response.peak.abs().recip()));
    }
    all.extend(light.blur.shape.iter_mut().map(|step| Parameter::near_zero(step, BLUR_SHAPE_SPREAD)));
    all.extend(parts(&mut labels.shift).map(|cells| Parameter::free(cells, 4.0)));
    if evidence.moves() {
        all.extend(entries(&mut labels.linear).map(|entry| Parameter::free(entry, 1.0)));
    }
    if freedom >= Freedom::Tile {
        let scale = light.lens.linear.scale();
        all.extend(entries(&mut light.lens.linear).map(|entry| Parameter::free(entry, scale)));
    }
    if evenness >= Evenness::Beam {
        all.extend(of_field(&mut light.entry, BEAM_SPREAD));
    }
    if evenness == Evenness::Uneven {
        all.extend(of_field(&mut light.exit, VIGNETTING_SPREAD));
        all.extend(
            light
                .lens
                .bend
                .iter_mut()
                .flat_map(parts)
                .map(|factor| Parameter::near_zero(factor, BEND_SPREAD)),
        );
    }
    let of_response =
        |factor| Parameter { is_response: true, ..Parameter::near_zero(factor, RESPONSE_SPREAD) };
    all.extend(response.factors.iter_mut().map(of_response));
    all
}
