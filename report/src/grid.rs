//! Images in labelled rows and columns.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::svg::{Anchor, Colour, Svg, text_width};
use crate::picture;

const GAP: f64 = 3.0;
const LINE: f64 = 18.0;
const CAPTION: f64 = 14.0;
/// Black through purple and orange to pale yellow, of steadily rising lightness.
const HEAT: [[u8; 3]; 5] = [[0, 0, 4], [87, 16, 110], [188, 55, 84], [249, 142, 9], [252, 255, 164]];

/// An image as a PNG.
#[derive(Clone, Debug)]
pub struct Raster(Vec<u8>);

impl Raster {
    /// Rows of `width` colours.
    pub fn rgb(pixels: &[[u8; 3]], width: usize) -> Self {
        Self(picture::rgb_png(pixels, width))
    }

    /// Values in 0..1, from black to white.
    pub fn grey(values: &[f32], width: usize) -> Self {
        Self::rgb(&picture::grey(values).into_iter().map(|level| [level; 3]).collect::<Vec<_>>(), width)
    }

    /// Values of any scale, from 0 to the largest, in the colours of heat.
    pub fn heat(values: &[f32], width: usize) -> Self {
        let largest = values.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let colour = |value: &f32| {
            let along = (value / largest).clamp(0.0, 1.0) * (HEAT.len() - 1) as f32;
            let below = (along as usize).min(HEAT.len() - 2);
            picture::blend(HEAT[below], HEAT[below + 1], along - below as f32)
        };
        Self::rgb(&values.iter().map(colour).collect::<Vec<_>>(), width)
    }
}

/// One place in a grid. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    raster: Option<Raster>,
    caption: String,
    crosses: Vec<([f32; 2], Colour, bool)>,
}

impl From<Raster> for Cell {
    fn from(raster: Raster) -> Self {
        Self::new(raster)
    }
}

impl Cell {
    pub fn new(raster: Raster) -> Self {
        Self { raster: Some(raster), ..Self::default() }
    }

    /// A few characters below the image.
    pub fn caption(self, caption: &str) -> Self {
        Self { caption: caption.into(), ..self }
    }

    /// Marks a place, from 0 to 1 across and down the image, with + or, if `turned`, x.
    pub fn cross(mut self, at: [f32; 2], colour: Colour, turned: bool) -> Self {
        self.crosses.push((at, colour, turned));
        self
    }

    fn draw(&self, svg: &mut Svg, [x, y]: [f64; 2], [width, height]: [f64; 2]) {
        if let Some(Raster(png)) = &self.raster {
            svg.add(format_args!(
                "<image x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{height:.0}\" \
                 preserveAspectRatio=\"none\" image-rendering=\"optimizeSpeed\" style=\"image-rendering:pixelated\" \
                 xlink:href=\"data:image/png;base64,{}\"/>",
                BASE64_STANDARD.encode(png)
            ));
        }
        for &(at, colour, turned) in &self.crosses {
            let [across, down] = at.map(|share| f64::from(share.clamp(0.0, 1.0)));
            let x = x + across * width;
            let y = y + down * height;
            let [a, b] = if turned { [4.0; 2] } else { [6.0, 0.0] };
            let arms = [[x - a, y - b], [x + a, y + b], [f64::NAN; 2], [x + b, y - a], [x - b, y + a]];
            svg.line(&arms, colour, 1.6, false);
        }
        svg.text([x + width / 2.0, y + height + 7.0], Anchor::Middle, " font-size=\"10\"", &self.caption);
    }
}

pub struct Grid {
    title: String,
    cell: [f64; 2],
    columns: Vec<String>,
    rows: Vec<(String, Vec<Cell>)>,
}

impl Grid {
    /// Each image is drawn `side` pixels wide and high, without smoothing. A page is about 1040 wide.
    pub fn new(side: f64) -> Self {
        Self { title: String::new(), cell: [side; 2], columns: vec![], rows: vec![] }
    }

    /// For images whose height is `aspect` times their width.
    pub fn aspect(self, aspect: f64) -> Self {
        Self { cell: [self.cell[0], (self.cell[0] * aspect).round().max(1.0)], ..self }
    }

    pub fn title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }

    pub fn columns(self, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { columns: labels.into_iter().map(|label| label.to_string()).collect(), ..self }
    }

    pub fn row(&mut self, label: &str, cells: impl IntoIterator<Item = impl Into<Cell>>) -> &mut Self {
        self.rows.push((label.into(), cells.into_iter().map(Into::into).collect()));
        self
    }

    pub fn svg(&self) -> Svg {
        let [width, height] = self.cell;
        let left = self.rows.iter().map(|(label, _)| text_width(label).ceil()).fold(0.0, f64::max) + 8.0;
        let lines = u8::from(!self.title.is_empty()) + u8::from(!self.columns.is_empty());
        let top = GAP + LINE * f64::from(lines);
        let row_height = |cells: &[Cell]| {
            height + GAP + if cells.iter().any(|cell| !cell.caption.is_empty()) { CAPTION } else { 0.0 }
        };
        let columns = self.rows.iter().map(|(_, cells)| cells.len()).fold(self.columns.len(), usize::max);
        let x = |column: usize| left + column as f64 * (width + GAP);
        let size = [
            x(columns).max(left + text_width(&self.title)) + GAP,
            top + self.rows.iter().map(|(_, cells)| row_height(cells)).sum::<f64>(),
        ];

        let mut svg = Svg::new(size, &self.title);
        svg.text([left, 10.0], Anchor::Start, " font-weight=\"bold\"", &self.title);
        for (column, label) in self.columns.iter().enumerate() {
            svg.text([x(column) + width / 2.0, top - 10.0], Anchor::Middle, "", label);
        }
        let mut y = top;
        for (label, cells) in &self.rows {
            svg.text([left - 6.0, y + height / 2.0], Anchor::End, "", label);
            for (column, cell) in cells.iter().enumerate() {
                cell.draw(&mut svg, [x(column), y], self.cell);
            }
            y += row_height(cells);
        }
        svg
    }
}
