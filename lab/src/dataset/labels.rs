//! The labels of a recording: which target each segment shows, and where.

use std::collections::BTreeMap;
use std::path::Path;

use goldeye_io::sheet::{Sheet, whole};

use crate::Label;
use crate::error::{During, LabError, Result, refuse, require};

/// A million segments of 18 steps take about 600 MB.
const MAX_MIB: u64 = 1024;

#[derive(Debug, PartialEq)]
pub struct Labels {
    pub segments: BTreeMap<u64, Label>,
    pub has_positions: bool,
}

fn share(name: &str, text: &str) -> Result<f32> {
    let value = text.replace(',', ".").parse().ok().filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| {
        LabError::Invalid(format!("{name} must be from 0 to 1 across the region, not {text:?}"))
    })
}

impl Labels {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&goldeye_io::text::read(path, MAX_MIB)?);
        read().during(|| format!("cannot read the labels {}", path.display()))
    }

    /// How many positions most segments have.
    pub fn usual_rows(&self) -> usize {
        goldeye_numerics::quantile(self.segments.values().map(|label| label.centres.len()), 0.5).unwrap_or(0)
    }

    /// How many segments they span, from 0 to the last that has one.
    pub fn count(&self) -> u64 {
        self.segments.keys().next_back().map_or(0, |last| last.saturating_add(1))
    }

    fn parse(text: &str) -> Result<Self> {
        let Some(sheet) = Sheet::new(text, &["segment", "target"]) else {
            refuse!(Invalid, "there is no header with the columns `segment` and `target`");
        };
        let column = |name| sheet.column(name);
        let segment = column("segment")?;
        let target = column("target")?;
        let step = column("step")?;
        let x = column("x")?;
        let y = column("y")?;
        let has_positions = x.is_some() || y.is_some();
        require!(
            Invalid,
            !has_positions || [step, x, y].iter().all(Option::is_some),
            "positions need all three columns `step`, `x` and `y`"
        );

        let mut rows: BTreeMap<u64, (usize, BTreeMap<u64, [f32; 2]>)> = BTreeMap::new();
        sheet.rows(|row| {
            let field = |column| row.field(column);
            let segment = whole("segment", field(segment))?;
            let target = whole("target", field(target))? as usize;
            let (known, centres) = rows.entry(segment).or_insert((target, BTreeMap::new()));
            require!(
                Invalid,
                *known == target,
                "segment {segment} shows target {target} here, and {known} above"
            );
            if has_positions {
                let step = whole("step", field(step))?;
                let centre = [share("x", field(x))?, share("y", field(y))?];
                require!(
                    Invalid,
                    *centres.entry(step).or_insert(centre) == centre,
                    "segment {segment} has two positions at step {step}"
                );
            }
            Ok(())
        })?;

        let mut segments = BTreeMap::new();
        for (segment, (target, centres)) in rows {
            if let Some((missing, _)) = (0..).zip(centres.keys()).find(|(expected, step)| expected != *step) {
                refuse!(Invalid, "segment {segment} has no position at step {missing}; steps count from 0");
            }
            segments.insert(segment, Label { target, centres: centres.into_values().collect() });
        }
        Ok(Self { segments, has_positions })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them_read_alike() {
        let centres = vec![[0.25, 0.5], [0.75, 1.0]];
        let expected =
            Labels { segments: BTreeMap::from([(0, Label { target: 7, centres })]), has_positions: true };
        for text in [
            "segment,step,target,x,y\n0,0,7,0.25,0.5\n0,1,7,0.75,1\n",
            "\u{feff}Run 3, \"Tuesday\r\n\r\nSegment; Step ;TARGET;X;Y;\r\n0;1;7;0,75;1;\r\n;;;;\r\n0;0;7,0;0,25;0,5",
            "y\tx\tnote\ttarget\tstep\tsegment\r.5\t.25\t\"a\tb\"\t7\t0\t0\r\r1\t7.5e-1\t\t7.0e+00\t1\t0\r",
        ] {
            assert_eq!(Labels::parse(text).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn doubtful_files_are_refused_by_line() {
        for (text, cause) in [
            ("0,7\n", "no header"),
            ("segment,target\n", "no row"),
            ("title\nsegment,target\n0,1\n\n0,2\n", "line 5: segment 0 shows target 2 here, and 1 above"),
            ("segment;target\n0;1.000\n", "line 2: target must be a whole number"),
            ("segment,target\n0,1,234\n", "more values"),
            ("segment,target,x,y\n0,1,0.5,0.5\n", "all three columns"),
            ("segment,step,target,x,y\n0,0,1,64,0.5\n", "x must be from 0 to 1"),
            ("segment,step,target,x,y\n0,0,1,NaN,0.5\n", "x must be from 0 to 1"),
            ("segment,step,target,x,y\n0,1,1,0.5,0.5\n", "no position at step 0"),
        ] {
            let message = Labels::parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text:?} gave {message}");
        }
    }
}
