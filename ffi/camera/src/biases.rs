//! Setting a sensor's biases all or none, and knowing the values that would set them again.
//!
//! A Gen3.1 checks the value that it is given, and then rounds it down to a step of its converter.
//! So `bias_diff_on` = 375 is accepted and reads back as 370, which is itself refused.

use crate::shim::Answer;
use crate::{Biases, CameraError};

/// One step of a Gen3 sensor's converter is 1800 mV / 255.
const STEP_MV: i32 = 8;
/// Below 1400 mV, this bias narrows the ranges of a Gen3.1's others.
const FOLLOWER: &str = "bias_fo";

/// What has biases.
pub trait Sensor {
    fn read_biases(&mut self) -> Answer<Biases>;
    fn write_bias(&mut self, name: &str, value: i32) -> Answer<()>;
}

/// How a sensor's biases stand.
#[derive(Debug, Default)]
pub struct Tuner {
    pub read_back: Biases,
    /// As `read_back`, but where the sensor refuses that value, the one that it took.
    pub accepted: Biases,
    /// As the sensor was opened.
    usual: Biases,
}

impl Tuner {
    pub fn new(sensor: &mut impl Sensor) -> Result<Self, CameraError> {
        let usual = read(sensor)?;
        Ok(Self { read_back: usual.clone(), accepted: usual.clone(), usual })
    }

    /// Sets all of `wanted` or none.
    pub fn set(&mut self, sensor: &mut impl Sensor, wanted: &Biases) -> Result<(), CameraError> {
        if let Some(name) = wanted.keys().find(|&name| !self.usual.contains_key(name)) {
            let known = self.usual.keys().cloned().collect();
            return Err(CameraError::UnknownBias { name: name.clone(), known });
        }
        let before = self.accepted.clone();
        let written = self.write_in_either_order(sensor, wanted);
        if written.is_err() {
            self.write_in_either_order(sensor, &before)?;
        }
        written
    }

    /// The sensor does not check the other biases again when the follower's falls, so some of its
    /// states are reached only by setting that one last.
    fn write_in_either_order(
        &mut self,
        sensor: &mut impl Sensor,
        wanted: &Biases,
    ) -> Result<(), CameraError> {
        let refusal = match self.write_all(sensor, wanted) {
            Err(refusal @ CameraError::BiasRefused { .. }) if wanted.contains_key(FOLLOWER) => refusal,
            outcome => return outcome,
        };
        let mut others = wanted.clone();
        others.insert(FOLLOWER.into(), self.usual[FOLLOWER]);
        self.write_all(sensor, &others).and_then(|()| self.write_all(sensor, wanted)).map_err(|_| refusal)
    }

    /// A sensor refuses a bias that is too close to another, which may be about to move. So refused
    /// values are tried again for as long as others are taken.
    fn write_all(&mut self, sensor: &mut impl Sensor, wanted: &Biases) -> Result<(), CameraError> {
        let mut left: Vec<_> = wanted.iter().collect();
        // Gen3.0 silently clamps the thresholds against bias_diff.
        left.sort_by_key(|(name, _)| !matches!(name.as_str(), "bias_diff" | FOLLOWER));
        loop {
            let count = left.len();
            let mut refusal = None;
            left.retain(|&(name, &value)| {
                let Err(fault) = self.write_one(sensor, name, value) else { return false };
                refusal.get_or_insert(fault);
                true
            });
            if left.is_empty() || left.len() == count {
                return refusal.map_or(Ok(()), Err);
            }
        }
    }

    fn write_one(&mut self, sensor: &mut impl Sensor, name: &str, value: i32) -> Result<(), CameraError> {
        // A fixed bias is refused even at its own value, and `.bias` files list those too.
        if [&self.read_back, &self.accepted].iter().any(|now| now.get(name) == Some(&value)) {
            return Ok(());
        }
        let Err(reason) = sensor.write_bias(name, value) else {
            let actual = self.note(sensor, name, value)?;
            // Files of one setting should hold one number, whichever value was rounded to it.
            if actual != value
                && sensor.write_bias(name, actual).is_ok()
                && self.note(sensor, name, actual)? != actual
            {
                sensor.write_bias(name, value).map_err(CameraError::failed("set a bias again"))?;
                self.note(sensor, name, value)?;
            }
            return Ok(());
        };
        // It may have been read from a sensor, as the values in Metavision's files are.
        let mut above = (1..STEP_MV).map(|more| value.saturating_add(more));
        match above.find(|&higher| sensor.write_bias(name, higher).is_ok()) {
            Some(higher) if self.note(sensor, name, higher)? == value => Ok(()),
            _ => Err(CameraError::BiasRefused { name: name.into(), value, reason }),
        }
    }

    /// Notes that the sensor took `value`, and gives what that reads back as.
    fn note(&mut self, sensor: &mut impl Sensor, name: &str, value: i32) -> Result<i32, CameraError> {
        let now = read(sensor)?;
        let moved = now.iter().filter(|&(name, value)| self.read_back.get(name) != Some(value));
        self.accepted.extend(moved.map(|(name, &value)| (name.clone(), value)));
        self.accepted.insert(name.into(), value);
        self.read_back = now;
        Ok(self.read_back.get(name).copied().unwrap_or(value))
    }
}

fn read(sensor: &mut impl Sensor) -> Result<Biases, CameraError> {
    sensor.read_biases().map_err(CameraError::failed("read the biases"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The rules of OpenEB's Gen3.1 driver, with steps of 7 mV for the thresholds.
    struct Gen31(Biases);

    fn biases(pairs: &[(&str, i32)]) -> Biases {
        pairs.iter().map(|&(name, value)| (name.into(), value)).collect()
    }

    fn open() -> (Gen31, Tuner) {
        let usual = [("bias_diff", 299), ("bias_diff_off", 223), ("bias_diff_on", 384), (FOLLOWER, 1477)];
        let mut sensor = Gen31(biases(&usual));
        let tuner = Tuner::new(&mut sensor).unwrap();
        (sensor, tuner)
    }

    impl Sensor for Gen31 {
        fn read_biases(&mut self) -> Answer<Biases> {
            Ok(self.0.clone())
        }

        fn write_bias(&mut self, name: &str, value: i32) -> Answer<()> {
            let margin = if self.0[FOLLOWER] < 1350 { 20 } else { 0 };
            let rounded = value - (value + 1) % 7;
            let actual = match name {
                "bias_diff_on" if value >= 374 + margin => rounded,
                "bias_diff_off" if value <= 234 - margin => rounded,
                FOLLOWER if value >= 1250 => value,
                _ => return Err("refused".into()),
            };
            self.0.insert(name.into(), actual);
            Ok(())
        }
    }

    #[test]
    fn the_value_to_save_is_one_that_the_sensor_takes() {
        for (given, read_back, accepted) in [(375, 370, 375), (400, 398, 398), (370, 370, 374)] {
            let (mut sensor, mut tuner) = open();
            tuner.set(&mut sensor, &biases(&[("bias_diff_on", given)])).unwrap();
            assert_eq!(
                [tuner.read_back["bias_diff_on"], tuner.accepted["bias_diff_on"]],
                [read_back, accepted]
            );
        }
        for given in [369, 371] {
            let (mut sensor, mut tuner) = open();
            assert!(tuner.set(&mut sensor, &biases(&[("bias_diff_on", given)])).is_err());
            assert_eq!(sensor.0["bias_diff_on"], 384);
        }
    }

    fn changes() -> impl Strategy<Value = Vec<Biases>> {
        let bias = prop_oneof![
            (Just("bias_diff_on"), 360..410),
            (Just("bias_diff_off"), 200..245),
            (Just(FOLLOWER), 1200..1500),
            (Just("bias_diff"), 299..301),
        ];
        prop::collection::vec(prop::collection::vec(bias, 1..4).prop_map(|pairs| biases(&pairs)), 1..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_refusal_changes_nothing_and_every_state_can_be_set_again(changes in changes()) {
            let (mut sensor, mut tuner) = open();
            for change in changes {
                let before = sensor.0.clone();
                if tuner.set(&mut sensor, &change).is_err() {
                    prop_assert_eq!(&sensor.0, &before);
                }
                prop_assert_eq!(&tuner.read_back, &sensor.0);
                for saved in [&tuner.accepted, &tuner.read_back] {
                    let (mut replugged, mut fresh) = open();
                    prop_assert!(fresh.set(&mut replugged, saved).is_ok());
                    prop_assert_eq!(&replugged.0, &sensor.0);
                }
            }
        }
    }
}
