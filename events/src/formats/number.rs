//! Numbers as tables hold them, and times in the units that people use.

/// More digits than this do not fit 128 bits.
const MAX_DIGITS: usize = 38;

/// A number as it is written: `digits` times ten to the `exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    digits: i128,
    exponent: i32,
    /// `1.000` or `12,345`.
    may_be_thousands: bool,
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Self {
        Self { digits: value.into(), exponent: 0, may_be_thousands: false }
    }
}

impl Decimal {
    /// Reads `12`, `-1.5`, `1,5` and `1.2e1`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let negative = text.strip_prefix(b"-").or(text.strip_prefix("\u{2212}".as_bytes()));
        let text = negative.or(text.strip_prefix(b"+")).unwrap_or(text);
        let (whole, rest) = leading_digits(text);
        let (fraction, rest) = match rest {
            [b'.' | b',', rest @ ..] => leading_digits(rest),
            _ => (&[][..], rest),
        };
        let power: i8 = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => str::from_utf8(power).ok()?.parse().ok()?,
            _ => return None,
        };
        if !(1..=MAX_DIGITS).contains(&(whole.len() + fraction.len())) {
            return None;
        }
        let digits = whole.iter().chain(fraction).fold(0, |value, byte| value * 10 + i128::from(byte - b'0'));
        Some(Self {
            digits: if negative.is_some() { -digits } else { digits },
            exponent: i32::from(power) - fraction.len() as i32,
            may_be_thousands: rest.is_empty() && fraction.len() == 3 && (1000..1_000_000).contains(&digits),
        })
    }

    /// A stored float, to nine places.
    pub fn of_float(value: f64) -> Option<Self> {
        let billionths = || value.trunc() as i128 * 1_000_000_000 + (value.fract() * 1e9).round() as i128;
        (value.abs() < 1e20).then(|| Self { digits: billionths(), exponent: -9, may_be_thousands: false })
    }

    /// The places after the point that are written.
    pub fn decimals(self) -> i32 {
        -self.exponent
    }

    pub fn has_fraction(self) -> bool {
        let unit = u32::try_from(self.decimals()).ok().map(|places| 10_i128.checked_pow(places));
        unit.is_some_and(|unit| unit.map_or(self.digits, |unit| self.digits % unit) != 0)
    }

    /// Refuses `1.2e3`, which was rounded, and `1.000`, which may be a thousand.
    pub fn whole(self) -> Option<i64> {
        self.rounded(0).filter(|_| self.exponent <= 0 && !self.may_be_thousands && !self.has_fraction())
    }

    /// The nearest whole number to this times ten to the `power`.
    #[inline]
    pub fn rounded(self, power: i32) -> Option<i64> {
        let power = self.exponent + power;
        let scale = 10_i128.checked_pow(power.unsigned_abs());
        let value = match power {
            0.. => self.digits.checked_mul(scale?)?,
            _ => scale.map_or(0, |scale| (self.digits + self.digits.signum() * (scale / 2)) / scale),
        };
        value.try_into().ok()
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// Nothing says so, and therefore a fraction is a fault.
    WholeMicroseconds,
}

impl TimeUnit {
    /// Whole numbers from here on are nanoseconds since 1970: as microseconds they would be past the year 5000.
    const UNIX_NS: i64 = 100_000_000_000_000_000;
    /// So many steps between events show their pace.
    const STEPS: usize = 50;

    pub fn named(name: &str) -> Option<Self> {
        match name {
            "s" | "sec" | "secs" | "seconds" => Some(Self::Seconds),
            "ms" | "msec" | "milliseconds" => Some(Self::Milliseconds),
            "us" | "usec" | "microseconds" => Some(Self::Microseconds),
            "ns" | "nsec" | "nanoseconds" => Some(Self::Nanoseconds),
            _ => None,
        }
    }

    /// The unit of times whose name gives none. Whole numbers are microseconds, and fractions with four places or more are
    /// seconds. Other fractions may be anything, and are refused where they stand.
    pub fn of(times: &[Decimal]) -> Self {
        let integers = times.iter().filter(|time| time.decimals() <= 0 && time.digits != 0).count();
        if 2 * integers < times.len() && times.iter().any(|time| time.has_fraction() && time.decimals() >= 4)
        {
            Self::Seconds
        } else if times.first().and_then(|time| time.rounded(0)) >= Some(Self::UNIX_NS) {
            Self::Nanoseconds
        } else {
            Self::WholeMicroseconds
        }
    }

    /// Whether events at these times, taken as seconds, hardly ever come within a millisecond of one another. So do
    /// milliseconds look, and microseconds with a fraction.
    pub fn too_slow_for_seconds(times: &[Decimal]) -> bool {
        let times_us: Vec<i64> = times.iter().filter_map(|time| time.rounded(6)).collect();
        let steps = times_us.windows(2).map(|pair| pair[0].abs_diff(pair[1])).filter(|&step_us| step_us > 0);
        let count = steps.clone().count();
        count >= Self::STEPS && 10 * steps.filter(|&step_us| step_us < 990).count() < count
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::Microseconds | Self::WholeMicroseconds => "microseconds",
            Self::Nanoseconds => "nanoseconds",
        }
    }

    pub fn is_microseconds(self) -> bool {
        self.power() == 0
    }

    fn power(self) -> i32 {
        match self {
            Self::Seconds => 6,
            Self::Milliseconds => 3,
            Self::Microseconds | Self::WholeMicroseconds => 0,
            Self::Nanoseconds => -3,
        }
    }

    /// To the nearest microsecond.
    #[inline]
    pub fn microseconds(self, time: Decimal) -> Option<i64> {
        match self {
            Self::WholeMicroseconds => time.whole(),
            Self::Microseconds | Self::Nanoseconds if time.may_be_thousands => None,
            _ => time.rounded(self.power()).filter(|_| time.exponent <= 0),
        }
    }
}
