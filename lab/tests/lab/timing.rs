use goldeye_lab::timing::{self, Clock, SLOT_US};
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Counts at this rate, with about a Poisson's noise.
fn histogram(gate_us: u32, seed: u64, rate: impl Fn(f64) -> f64) -> Vec<[u64; 2]> {
    let mut rng = StdRng::seed_from_u64(seed);
    let count = |slot| {
        let mean = rate(f64::from(slot * SLOT_US));
        [0, (mean + mean.sqrt() * rng.random_range(-1.7..1.7)) as u64]
    };
    (0..gate_us / SLOT_US).map(count).collect()
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn bursts_give_the_delay_and_the_period(
        seed: u64, delay_us in prop_oneof![0_u32..60_000, 0_u32..1_000_000], period_us in 5000_u32..30_000, frames in 5_u32..26, labelled: bool,
        late_us in prop_oneof![Just(0), 0_u32..40_000],
    ) {
        let rate = |t_us: f64| {
            let since_us = t_us - f64::from(delay_us) - 220.0;
            let frame = (since_us / f64::from(period_us)).floor();
            let height = if frame == 0.0 { 7000.0 } else { 1000.0 };
            let burst = height * (-(since_us - frame * f64::from(period_us)) / 1000.0).exp();
            20.0 + if (0.0..f64::from(frames)).contains(&frame) { burst } else { 0.0 }
        };
        let gate_us = delay_us + frames * period_us + late_us;
        let rows = if labelled { frames as usize } else { 0 };
        let found = timing::find(&histogram(gate_us, seed, rate), gate_us.into(), rows).unwrap();
        let early_us = i64::from(delay_us) - i64::from(found.delay_us);
        prop_assert!((-350..=i64::from(period_us / 20).max(350)).contains(&early_us), "{found:?}");
        prop_assert!(found.period_us.abs_diff(period_us) * frames <= period_us / 10, "{found:?}");
    }
}

#[test]
fn a_lamp_that_flickers_in_step_with_the_targets_does_not_change_the_period() {
    for (period_us, mains_hz) in [(10_000, 120.0), (7000, 100.0), (16_667, 100.0)] {
        let burst = |t_us: f64| 200.0 * (-((t_us - 220.0).rem_euclid(f64::from(period_us))) / 2500.0).exp();
        let lamp = |t_us: f64| 1.2 * (std::f64::consts::TAU * mains_hz * t_us / 1e6).sin();
        let gate_us = 18 * period_us;
        let [off, on] = [-1.0, 1.0].map(|sign: f64| {
            let arrival = |t_us: f64| 3000.0 * sign.max(0.0) * (-t_us / 2500.0).exp();
            histogram(gate_us, 2, |t_us| (60.0 + burst(t_us)) * (sign * lamp(t_us)).exp() + arrival(t_us))
        });
        let both: Vec<[u64; 2]> = off.iter().zip(&on).map(|(off, on)| [off[1], on[1]]).collect();
        let found = timing::find(&both, gate_us.into(), 18).unwrap();
        assert!(
            found.period_us.abs_diff(period_us) < 50 && found.delay_us == 0,
            "{found:?} for {period_us} us"
        );
    }
}

#[test]
fn noise_and_smooth_waves_are_no_frames() {
    let wave = |t_us: f64| 20.0 + 1000.0 * (t_us / 10_000.0).sin().powi(2);
    for rows in [0, 10] {
        assert_eq!(timing::find(&histogram(300_000, 1, |_| 50.0), 300_000, rows), None);
        assert_eq!(timing::find(&histogram(300_000, 1, wave), 300_000, rows), None);
        assert_eq!(timing::find(&[], 0, rows), None);
    }
}

#[test]
fn each_bin_gets_the_frame_on_show_at_its_end() {
    let clock = |delay_us, period_us| Clock { delay_us, period_us };
    let frames = |bins| clock(17_000, 10_000).frames_of(bins, 3).collect::<Vec<_>>();
    assert_eq!(frames(clock(17_000, 10_000)), [0, 1, 2]);
    assert_eq!(frames(clock(17_100, 10_000)), [0, 1, 2]);
    assert_eq!(frames(clock(17_000, 5000)), [0, 0, 1, 1, 2, 2]);
    assert_eq!(frames(clock(0, 10_000)), [0, 0, 1, 2, 2]);
    // Labels with a row for each of the user's bins, which are finer than the frames.
    assert_eq!(timing::of_rows(Some(clock(0, 10_000)), clock(0, 5000), 36, 180_000), clock(0, 5000));
}
