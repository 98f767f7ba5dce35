//! Which column of a table is which, by their names or else by their first rows.

use super::Content;
use super::number::{Decimal, TimeUnit};
use crate::header::{Header, excerpt};
use crate::recipe::{MAX_SENSOR_SIDE, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    X,
    Y,
    Polarity,
    Time,
    Channel,
}

use Column::{Channel, Polarity, Time, X, Y};

/// The orders that are told from the numbers alone. Metavision's comes first.
const EVENT_ORDERS: &[&[Column]] =
    &[&[X, Y, Polarity, Time], &[Time, X, Y, Polarity], &[X, Y, Time, Polarity]];
const TRIGGER_ORDERS: &[&[Column]] = &[
    &[Polarity, Channel, Time],
    &[Time, Channel, Polarity],
    &[Time, Polarity, Channel],
    &[Time, Polarity],
    &[Time],
];

/// What a column's name says, as in `x@640` or `time (s)`.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub column: Column,
    unit: Option<TimeUnit>,
    size: Option<u32>,
}

impl Name {
    pub fn parse(name: &str) -> Option<Self> {
        let (name, size) = match name.split_once('@') {
            Some((name, size)) => (name, Some(size.trim().parse().ok()?)),
            None => (name, None),
        };
        let name = name.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
        let words: Vec<&str> =
            name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let joined = words.concat();
        let (stem, unit) = match words.split_last() {
            Some((last, stem @ [_, ..])) if TimeUnit::named(last).is_some() => {
                (stem.concat(), TimeUnit::named(last))
            }
            _ if joined.ends_with("us") => (joined[..joined.len() - 2].into(), Some(TimeUnit::Microseconds)),
            _ => (joined, None),
        };
        let column = match stem.strip_suffix("px").unwrap_or(&stem) {
            "x" | "xs" => X,
            "y" | "ys" => Y,
            "p" | "ps" | "pol" | "polarity" | "polarities" | "on" | "value" | "edge" | "rising" => Polarity,
            "t" | "ts" | "time" | "times" | "timestamp" | "timestamps" => Time,
            "id" | "channel" => Channel,
            _ => return None,
        };
        Some(Self { column, unit, size })
    }
}

impl Column {
    pub fn name(self) -> &'static str {
        match self {
            X => "x",
            Y => "y",
            Polarity => "p",
            Time => "t",
            Channel => "id",
        }
    }

    /// The column's value, with times in microseconds, if this number can be one.
    #[inline]
    pub fn value(self, number: Decimal, unit: TimeUnit) -> Option<i64> {
        match self {
            Time => unit.microseconds(number),
            Polarity => number.whole().filter(|value| value.unsigned_abs() <= 1),
            _ => number.whole(),
        }
    }

    /// Why `shown` is no value of this column.
    #[cold]
    pub fn fault(self, shown: &str, unit: TimeUnit) -> String {
        let name = self.name();
        let is_missing = shown.trim().is_empty();
        let shown = excerpt(shown);
        match self {
            _ if is_missing => format!("{name} is missing; complete the line or remove it"),
            Polarity => {
                format!("p is {shown:?}, not 0, 1 or -1; if the columns are in another order, name them")
            }
            Time if unit == TimeUnit::WholeMicroseconds => format!(
                "t is {shown:?}; write it in whole microseconds, with all its digits, or name the column with its unit, \
                 as t_s or t_ms"
            ),
            Time => format!("t is {shown:?}; write it in {}, with all its digits", unit.name()),
            _ => format!("{name} is {shown:?}; write it as a whole number, with all its digits"),
        }
    }
}

fn spelled(order: &[Column]) -> String {
    order.iter().map(|column| column.name()).collect::<Vec<_>>().join(",")
}

/// A table's first rows. `None` is whatever is not a number.
pub type Sample = [Vec<Option<Decimal>>];

/// How a table is read.
#[derive(Clone, Debug)]
pub struct Columns {
    /// Where each column stands. Triggers may lack a channel, which is then 0, and a polarity, and then all rise.
    pub places: Vec<(Column, usize)>,
    pub unit: TimeUnit,
}

impl Columns {
    /// Finds the columns, and notes in `header` what they say of the sensor and of the times.
    pub fn find(
        content: Content,
        names: Option<&[String]>,
        sample: &Sample,
        header: &mut Header,
    ) -> Result<Self, String> {
        let places = match names {
            Some(names) => by_name(content, names)?,
            None => by_numbers(content, sample, header)?.iter().copied().zip(0..).collect(),
        };
        let place_of = |wanted| places.iter().find(|(column, _)| *column == wanted).map(|&(_, place)| place);
        let name_of = |wanted| Name::parse(&names?[place_of(wanted)?]);
        if let Some((width, height)) = name_of(X).and_then(|x| x.size.zip(name_of(Y)?.size)) {
            header.set("Width", &width.to_string());
            header.set("Height", &height.to_string());
        }
        let times: Vec<Decimal> = sample.iter().filter_map(|row| *row.get(place_of(Time)?)?).collect();
        let unit = match (name_of(Time).and_then(|name| name.unit), content, TimeUnit::of(&times)) {
            (Some(unit), ..) => unit,
            (None, Content::Events, TimeUnit::Seconds) if TimeUnit::too_slow_for_seconds(&times) => {
                return Err("its times have fractions, but are too far apart to be surely seconds; name the columns, \
                            and the time with its unit, as t_s, t_ms or t_us"
                    .into());
            }
            (None, Content::Triggers { events_in_seconds: true }, _)
                if times.iter().any(|t| t.has_fraction()) =>
            {
                TimeUnit::Seconds
            }
            (None, _, unit) => unit,
        };
        if place_of(Polarity).is_none() {
            header.note_only_rising_edges();
        }
        if !unit.is_microseconds() {
            header.set(UNIT_KEY, unit.name());
        }
        Ok(Self { places, unit })
    }
}

/// The line of the header that tells from which unit the times were converted.
pub const UNIT_KEY: &str = "times_read_as";

fn orders(content: Content) -> &'static [&'static [Column]] {
    if content == Content::Events { EVENT_ORDERS } else { TRIGGER_ORDERS }
}

/// Where the columns of these names stand.
pub fn by_name(content: Content, names: &[String]) -> Result<Vec<(Column, usize)>, String> {
    let wanted = orders(content)[0];
    let named: Vec<_> = names.iter().map(|name| Name::parse(name).map(|name| name.column)).collect();
    // A name that is not understood may be that of the missing column.
    let all_known = names
        .iter()
        .zip(&named)
        .all(|(name, column)| name.is_empty() || column.is_some_and(|column| wanted.contains(&column)));
    let mut places = Vec::new();
    for &column in wanted {
        let mut found = (0..names.len()).filter(|&place| named[place] == Some(column));
        match (found.next(), found.next()) {
            (Some(place), None) => places.push((column, place)),
            (None, _) if content != Content::Events && column != Time && all_known => {}
            (first, _) => {
                return Err(format!(
                    "{} of the columns {:?} is {}; name them {}",
                    if first.is_some() { "more than one" } else { "none" },
                    excerpt(&names.join(",")),
                    column.name(),
                    spelled(wanted)
                ));
            }
        }
    }
    Ok(places)
}

/// The one order that the numbers fit. The polarity decides, and where it does not, the ranges and the rising time do.
fn by_numbers(content: Content, sample: &Sample, header: &Header) -> Result<&'static [Column], String> {
    let usual = orders(content)[0];
    let width = sample.first().map_or(usual.len(), Vec::len);
    let mut orders: Vec<&[Column]> =
        orders(content).iter().copied().filter(|order| order.len() == width).collect();
    let Some(&first) = orders.first() else {
        return Err(format!("it has {width} columns; expected {}, or names for the columns", spelled(usual)));
    };
    let cells = |order: &[Column], wanted| {
        let place = order.iter().position(|&column| column == wanted);
        sample.iter().filter(move |_| place.is_some()).map(move |row| *row.get(place?)?)
    };
    let outside = |order: &[Column], wanted, range: std::ops::Range<i64>| {
        cells(order, wanted)
            .filter(|cell| cell.is_none_or(|cell| !cell.whole().is_some_and(|it| range.contains(&it))))
            .count()
    };
    let not_polarities = |order: &[Column]| outside(order, Polarity, -1..2);
    let fewest = orders.iter().map(|order| not_polarities(order)).min().unwrap_or(0);
    if 2 * fewest > sample.len() {
        // The first row that does not fit is refused, with its line.
        return Ok(first);
    }
    orders.retain(|order| not_polarities(order) == fewest);
    // Goldeye's and Metavision's own files need prove nothing more.
    let is_usual = header.get("geometry").is_some() || outside(usual, Time, -1..2) > 0;
    if orders.len() == 1 || (orders[0] == usual && is_usual) {
        return Ok(orders[0]);
    }
    let side = |side: Option<u16>| 0..side.unwrap_or(MAX_SENSOR_SIDE).into();
    let fits = |order: &[Column], sensor: Option<Size>| {
        let times: Vec<_> =
            cells(order, Time).flatten().map(|time| (time.rounded(0), time.rounded(6))).collect();
        let faults = times.windows(2).filter(|pair| pair[1] < pair[0]).count()
            + outside(order, X, side(sensor.map(|sensor| sensor.width)))
            + outside(order, Y, side(sensor.map(|sensor| sensor.height)))
            + outside(order, Channel, 0..32);
        let none_rises = content != Content::Events && outside(order, Polarity, -1..1) == 0;
        10 * faults <= sample.len() && !none_rises
    };
    let mut fitting: Vec<&[Column]> = orders.iter().copied().filter(|order| fits(order, None)).collect();
    if fitting.len() > 1 {
        fitting.retain(|order| fits(order, header.sensor().ok().flatten()));
    }
    let choices = match fitting[..] {
        [order] => return Ok(order),
        [] => orders,
        _ => fitting,
    };
    let choices: Vec<String> = choices.into_iter().map(spelled).collect();
    Err(format!(
        "the order of its columns is ambiguous: it may be {}; name the columns",
        choices.join(" or ")
    ))
}
