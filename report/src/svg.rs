//! A drawing that is both a file of its own and a part of a page.

use std::fmt::{self, Display};

pub(super) const FONT: f64 = 12.0;

/// Text as the content or an attribute of HTML or XML, which forbids most control characters.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// An estimate, since the reader chooses the font.
pub(super) fn text_width(text: &str) -> f64 {
    0.56 * FONT * text.chars().count() as f64
}

/// Red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour(pub [u8; 3]);

/// The hues are Okabe and Ito's, which readers of any colour vision tell apart.
impl Colour {
    pub const BLUE: Self = Self([0, 114, 178]);
    pub const RED: Self = Self([213, 94, 0]);
    pub const GREEN: Self = Self([0, 158, 115]);
    pub const PURPLE: Self = Self([204, 121, 167]);
    pub const ORANGE: Self = Self([230, 159, 0]);
    pub const SKY: Self = Self([86, 180, 233]);
    pub const INK: Self = Self([25, 29, 36]);
    pub const GREY: Self = Self([120, 128, 140]);
    pub const WHITE: Self = Self([255; 3]);
    pub(super) const FAINT: Self = Self([230, 233, 238]);
    pub(super) const PALETTE: [Self; 8] =
        [Self::BLUE, Self::RED, Self::GREEN, Self::PURPLE, Self::ORANGE, Self::SKY, Self::INK, Self::GREY];
}

impl Display for Colour {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [r, g, b] = self.0;
        write!(formatter, "#{r:02x}{g:02x}{b:02x}")
    }
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
    /// Centred, and reading upwards.
    Upright,
}

/// A figure on white, in CSS pixels.
#[derive(Clone, Debug)]
pub struct Svg {
    size: [f64; 2],
    title: String,
    body: String,
}

impl Svg {
    pub(super) fn new(size: [f64; 2], title: &str) -> Self {
        Self { size, title: escape(title), body: String::new() }
    }

    /// Several drawings as the panels of one, `columns` to a row.
    pub fn panels(title: &str, panels: &[Self], columns: usize) -> Self {
        let mut whole = Self::new([0.0; 2], title);
        for row in panels.chunks(columns.max(1)) {
            let mut x = 0.0;
            let y = whole.size[1];
            for Self { size: [width, height], body, .. } in row {
                whole.add(format_args!("<g transform=\"translate({x:.0} {y:.0})\">\n{body}</g>"));
                x += width;
                whole.size = [whole.size[0].max(x), whole.size[1].max(y + height)];
            }
        }
        whole
    }

    /// Adds a line of small print below, such as "Simulated", which then travels with the figure's file.
    pub fn footnote(mut self, text: &str) -> Self {
        if !text.is_empty() {
            self.size = [self.size[0].max(text_width(text) + 8.0), self.size[1] + 16.0];
            self.text([self.size[0] - 4.0, self.size[1] - 8.0], Anchor::End, " font-size=\"10\"", text);
        }
        self
    }

    pub(super) fn width(&self) -> f64 {
        self.size[0]
    }

    /// The text of an `.svg` file, which is also valid inside HTML.
    pub fn markup(&self) -> String {
        let Self { size: [width, height], title, body } = self;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" role=\"img\" \
             width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\" \
             font-family=\"Helvetica, Arial, sans-serif\" font-size=\"{FONT}\" fill=\"{}\">\n<title>{title}</title>\n\
             <rect width=\"{width:.0}\" height=\"{height:.0}\" fill=\"#fff\"/>\n{body}</svg>\n",
            Colour::INK
        )
    }

    pub(super) fn add(&mut self, element: impl Display) {
        self.body += &format!("{element}\n");
    }

    /// `at` is the height of the middle of the letters.
    pub(super) fn text(&mut self, at: [f64; 2], anchor: Anchor, attributes: &str, text: &str) {
        if text.is_empty() {
            return;
        }
        let [x, y] = at;
        let text = escape(text);
        let drop = 0.35 * FONT;
        let (anchor, turn) = match anchor {
            Anchor::Start => ("start", String::new()),
            Anchor::Middle => ("middle", String::new()),
            Anchor::End => ("end", String::new()),
            Anchor::Upright => ("middle", format!(" transform=\"rotate(-90 {x:.1} {y:.1})\"")),
        };
        self.add(format_args!(
            "<text x=\"{x:.1}\" y=\"{:.1}\" text-anchor=\"{anchor}\"{turn}{attributes}>{text}</text>",
            y + drop
        ));
    }

    /// A line through the points, with a gap at each that is not finite.
    pub(super) fn line(&mut self, points: &[[f64; 2]], colour: Colour, width: f64, dashed: bool) {
        let dashes = if dashed { " stroke-dasharray=\"6 4\"" } else { "" };
        self.add(format_args!(
            "<path d=\"{}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\" \
             stroke-linejoin=\"round\"{dashes}/>",
            path(points)
        ));
    }

    pub(super) fn polygon(&mut self, points: &[[f64; 2]], colour: Colour, opacity: f64) {
        if !points.is_empty() {
            self.add(format_args!("<path d=\"{}Z\" fill=\"{colour}\" opacity=\"{opacity}\"/>", path(points)));
        }
    }

    /// Each `shape` is another mark, so that curves can be told apart without their colours.
    pub(super) fn marks(&mut self, points: &[[f64; 2]], colour: Colour, shape: usize, opacity: f64) {
        const SHAPES: [&str; 5] = [
            "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
            "m-2.8-2.8h5.6v5.6h-5.6z",
            "m0-4l3.8 6.6h-7.6z",
            "m0-4l4 4-4 4-4-4z",
            "m0 4l3.8-6.6h-7.6z",
        ];
        let shape = SHAPES[shape % SHAPES.len()];
        let marks: String = points
            .iter()
            .filter(|point| finite(point))
            .map(|[x, y]| format!("M{x:.1} {y:.1}{shape}"))
            .collect();
        self.add(format_args!("<path d=\"{marks}\" fill=\"{colour}\" opacity=\"{opacity}\"/>"));
    }
}

pub(super) fn finite(point: &[f64; 2]) -> bool {
    point.iter().all(|value| value.is_finite())
}

fn path(points: &[[f64; 2]]) -> String {
    let runs = points.split(|point| !finite(point)).flat_map(|run| run.iter().enumerate());
    runs.map(|(index, [x, y])| format!("{}{x:.1} {y:.1}", if index == 0 { 'M' } else { 'L' })).collect()
}
