//! From the sensor's clock to the computer's, so that results line up with other instruments.
//!
//! Bytes can only arrive after the time that they tell, so the quickest delivery shows best how the clocks stand.

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use goldeye_events::MAX_TIME_STEP_US;
use goldeye_io::sheet::{self, Sheet};
use goldeye_io::text;

use crate::error::{During, LabError, Result};

/// How far two quartz clocks may run apart.
const DRIFT: f64 = 100e-6;
/// Allowed for the quickest delivery itself, which cannot be measured from this side.
const DELIVERY_S: f64 = 1e-3;
/// The mean lateness is over about this many deliveries.
const DELIVERIES: f64 = 32.0;
/// A clock that falls by more than this has started again.
const RESTART_US: u64 = 100_000;
/// A row a second for two months.
const MAX_LOG_MIB: u64 = 256;
const COLUMNS: [&str; 3] = ["t_us", "unix_time_s", "unix_time_error_s"];

/// A moment on the computer's clock, whose own error is not included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WallTime {
    /// Since 1970, in UTC.
    pub unix_time_s: f64,
    pub error_s: f64,
}

impl WallTime {
    /// To the microsecond.
    fn new(unix_time_s: f64, error_s: f64) -> Self {
        Self { unix_time_s: (unix_time_s * 1e6).round() / 1e6, error_s: (error_s * 1e6).ceil() / 1e6 }
    }

    /// The time that is `later_s` on by the sensor's clock.
    fn after(self, later_s: f64) -> Self {
        Self::new(self.unix_time_s + later_s, self.error_s + DRIFT * later_s.abs())
    }
}

fn seconds_between(from_us: u64, to_us: u64) -> f64 {
    (to_us as i64 - from_us as i64) as f64 / 1e6
}

/// Follows a live stream. It does not allocate.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockWatch {
    /// The sensor's time in the quickest delivery, and when that came.
    quickest: Option<(u64, Instant)>,
    latest_us: u64,
    /// By how much deliveries miss the quickest one before them, either way.
    mean_miss_s: f64,
    deliveries: f64,
}

impl ClockWatch {
    /// The bytes that had `arrived` by then told the time up to `t_us`.
    pub fn observe(&mut self, t_us: u64, arrived: Instant) {
        let lateness_s = |(quickest_us, quickest): (u64, Instant)| {
            arrived.duration_since(quickest).as_secs_f64() - seconds_between(quickest_us, t_us)
        };
        let goes_on =
            (self.latest_us..self.latest_us + MAX_TIME_STEP_US + RESTART_US).contains(&(t_us + RESTART_US));
        let Some(quickest) = self.quickest.filter(|_| goes_on) else {
            *self = Self { quickest: Some((t_us, arrived)), latest_us: t_us, ..Self::default() };
            return;
        };
        let late_s = lateness_s(quickest);
        self.latest_us = t_us;
        self.deliveries = DELIVERIES.min(self.deliveries + 1.0);
        self.mean_miss_s += (late_s.abs() - self.mean_miss_s) / self.deliveries;
        // An old delivery is as uncertain as the drift since.
        if late_s <= DRIFT * seconds_between(quickest.0, t_us) {
            self.quickest = Some((t_us, arrived));
        }
    }

    /// When the sensor's clock read `t_us`. One delivery alone says nothing of its own delay.
    pub fn wall_time(&self, t_us: u64) -> Option<WallTime> {
        let (quickest_us, quickest) = self.quickest.filter(|_| self.deliveries > 0.0)?;
        // The system's time is read anew, since it may have been set.
        let before = Instant::now();
        let now_s = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs_f64();
        let error_s = DELIVERY_S + 2.0 * self.mean_miss_s + before.elapsed().as_secs_f64();
        let unix_time_s = now_s - before.duration_since(quickest).as_secs_f64();
        Some(WallTime { unix_time_s, error_s }.after(seconds_between(quickest_us, t_us)))
    }
}

/// The times that were noted while a recording was made, in `NAME.raw.clock.csv` beside it.
#[derive(Clone, Debug)]
pub struct ClockLog(Vec<(u64, WallTime)>);

impl ClockLog {
    pub fn path_beside(recording: &Path) -> PathBuf {
        recording.with_added_extension("clock.csv")
    }

    pub fn first_line() -> String {
        COLUMNS.join(",") + "\n"
    }

    pub fn line(t_us: u64, time: WallTime) -> String {
        format!("{t_us},{:.6},{:.6}\n", time.unix_time_s, time.error_s)
    }

    /// `None` if there is no log, or if the sensor's clock started again, so that a time may mean two moments.
    pub fn beside(recording: &Path) -> Result<Option<Self>> {
        let path = Self::path_beside(recording);
        if !path.is_file() {
            return Ok(None);
        }
        let read = || Self::parse(&text::read(&path, MAX_LOG_MIB)?);
        read().during(|| format!("cannot read {}; mend or remove it", path.display()))
    }

    fn parse(text: &str) -> Result<Option<Self>> {
        // A crash may have cut the last line short.
        let whole = text[..text.rfind(['\n', '\r']).unwrap_or(0)].trim_end();
        if whole.is_empty() || whole == Self::first_line().trim_end() {
            return Ok(None);
        }
        let no_columns = || LabError::Invalid(format!("it lacks the columns {}", COLUMNS.join(",")));
        let sheet = Sheet::new(whole, &COLUMNS).ok_or_else(no_columns)?;
        let [t_us, unix_time_s, error_s] =
            [sheet.column(COLUMNS[0])?, sheet.column(COLUMNS[1])?, sheet.column(COLUMNS[2])?];
        let mut rows = Vec::new();
        sheet.rows(|row| -> Result<(), String> {
            let seconds = |column| {
                let text = row.field(column);
                let seconds =
                    text.replace(',', ".").parse().ok().filter(|seconds| (0.0..1e11).contains(seconds));
                seconds.ok_or_else(|| format!("{text:?} is not a number of seconds"))
            };
            let t_us = sheet::whole(COLUMNS[0], row.field(t_us)).map_err(|error| error.to_string())?;
            rows.push((
                t_us.min(1 << 62),
                WallTime { unix_time_s: seconds(unix_time_s)?, error_s: seconds(error_s)? },
            ));
            Ok(())
        })?;
        Ok(rows.is_sorted_by_key(|&(t_us, _)| t_us).then_some(Self(rows)))
    }

    /// When the sensor's clock read `t_us`, by whichever of the rows around it gives the smaller error.
    pub fn wall_time(&self, t_us: u64) -> Option<WallTime> {
        let next = self.0.partition_point(|&(row_us, _)| row_us < t_us);
        let around = self.0[next.saturating_sub(1)..].iter().take(2);
        let times = around.map(|&(row_us, time)| time.after(seconds_between(row_us, t_us)));
        times.min_by(|a, b| a.error_s.total_cmp(&b.error_s))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::prelude::*;

    use super::*;

    /// The clocks drift apart, deliveries are late by chance and sometimes stall, and the sensor starts again midway.
    #[test]
    fn the_stated_error_holds_the_true_time_and_is_small() {
        let rng = &mut StdRng::seed_from_u64(1);
        for drift in [-80e-6, 0.0, 80e-6] {
            let start = Instant::now() - Duration::from_secs(61);
            let mut watch = ClockWatch::default();
            let mut arrived = start;
            let mut errors_s = Vec::new();
            for delivery in 0..15_000_u64 {
                let t_us = 4000 * (delivery % 10_000) + 700_000;
                let happened = start + Duration::from_secs_f64(0.004 * delivery as f64 * (1.0 + drift));
                let stall_s = if delivery % 3000 == 500 { 0.3 } else { 0.0 };
                arrived =
                    arrived.max(happened + Duration::from_secs_f64(rng.random_range(3e-4..2e-3) + stall_s));
                watch.observe(t_us, arrived);
                let before = Instant::now();
                let true_s = (SystemTime::now() - (before - happened))
                    .duration_since(UNIX_EPOCH)
                    .unwrap()
                    .as_secs_f64();
                let reading_s = before.elapsed().as_secs_f64();
                if let Some(time) = watch.wall_time(t_us) {
                    assert!(
                        (time.unix_time_s - true_s).abs() <= time.error_s + reading_s,
                        "{delivery}: {time:?}"
                    );
                    errors_s.push(time.error_s);
                }
            }
            errors_s.sort_by(f64::total_cmp);
            assert!(errors_s.len() == 14_998 && errors_s[7500] < 0.003, "{}", errors_s[7500]);
        }
    }

    #[test]
    fn a_log_is_read_back_without_a_cut_line_and_not_across_a_restart() {
        let line = |t_us, unix_time_s, error_s| ClockLog::line(t_us, WallTime { unix_time_s, error_s });
        let text =
            ClockLog::first_line() + &line(1_000_000, 1e9, 0.009) + &line(2_000_000, 1e9 + 0.995, 0.002);
        let log = ClockLog::parse(&format!("{text}3000000,10000")).unwrap().unwrap();
        for (t_us, later_s, error_s) in
            [(0, -0.005 - 1.0, 0.0022), (1_500_000, 0.495, 0.00205), (12_000_000, 10.995, 0.003)]
        {
            let time = log.wall_time(t_us).unwrap();
            assert!(
                (time.unix_time_s - 1e9 - later_s).abs() < 2e-6 && (time.error_s - error_s).abs() < 2e-6,
                "{time:?}"
            );
        }
        assert!(ClockLog::parse(&ClockLog::first_line()).unwrap().is_none());
        assert!(ClockLog::parse(&(text.clone() + &line(5, 1e9 + 2.0, 0.002))).unwrap().is_none());
        assert!(ClockLog::parse(&(text + "7,noon,0\n")).unwrap_err().to_string().contains("line 4"));
    }
}
