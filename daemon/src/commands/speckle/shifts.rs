//! Lists of the diffuser's shifts, in micrometres.

use anyhow::{Context, Result, bail, ensure};
use goldeye_optics::waves::Setup;

const MAX_SHIFTS: usize = 100_000;

/// Numbers and ranges with commas between them: `0:100:5,1000` is 0, 5 and on to 100, and then 1000.
pub fn parse_list(text: &str) -> Result<Vec<f64>> {
    let mut shifts = Vec::new();
    for item in text.split(',') {
        let numbers: Vec<f64> = item.split(':').map(number).collect::<Result<_>>()?;
        let (from, steps, step) = match numbers[..] {
            [shift] => (shift, 0.0, 0.0),
            [from, to, step] if step != 0.0 && (to - from) / step >= 0.0 => (from, (to - from) / step, step),
            _ => bail!("a range of shifts is FROM:TO:STEP, with a step that leads there, not {item:?}"),
        };
        ensure!(shifts.len() as f64 + steps < MAX_SHIFTS as f64, "the limit is {MAX_SHIFTS} shifts");
        shifts.extend((0..=(steps + 1e-9) as usize).map(|index| from + index as f64 * step));
    }
    Ok(shifts)
}

fn number(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.with_context(|| format!("a shift must be a number of micrometres, not {text:?}"))
}

/// Fine steps over three grains for the curve's width, and then regions that do not overlap, for its tail.
pub fn sweep(setup: &Setup) -> Vec<f64> {
    let near = (0..=24).map(|step| f64::from(step) * setup.grain_um / 8.0);
    let apart_um = (setup.iris_mm * 1e3).max(4.0 * setup.grain_um);
    near.chain((1..=24).map(|step| f64::from(step) * apart_um)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_numbers_and_ranges() {
        assert_eq!(parse_list("0:10:5, -3,2:1:-0.5").unwrap(), [0.0, 5.0, 10.0, -3.0, 2.0, 1.5, 1.0]);
        assert_eq!(parse_list("0:0.3:0.1").unwrap().len(), 4);
        for text in ["", "1,,2", "nan", "0:10", "0:10:0", "0:10:-1", "0:1e300:1e-300"] {
            assert!(parse_list(text).is_err(), "{text}");
        }
    }
}
