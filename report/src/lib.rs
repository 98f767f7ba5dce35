//! Self-contained HTML reports: text, tables, plots and grids of images, with no script and no outside file.
//!
//! Every function here takes plain text and escapes it, so a user's file name can never become markup.

mod axis;
mod grid;
pub mod picture;
mod plot;
mod svg;
mod table;

pub use self::axis::Axis;
pub use self::grid::{Cell, Grid, Raster};
pub use self::plot::{Plot, Series};
use self::svg::escape;
pub use self::svg::{Colour, Svg};
pub use self::table::Table;

const STYLE: &str = include_str!("page.css");
/// Even a mistake in escaping could then neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// A report, built from the top down.
pub struct Page {
    title: String,
    body: String,
    headings: Vec<String>,
    /// Where the list of headings goes: before the first.
    contents_at: Option<usize>,
    figures: Vec<(String, Svg)>,
}

impl Page {
    /// `badges` stand beside the title, and say such things as "simulated".
    pub fn new(title: &str, badges: &[&str]) -> Self {
        let badges: String = badges.iter().map(|badge| format!(" <mark>{}</mark>", escape(badge))).collect();
        let title = escape(title);
        let body = format!("<h1>{title}{badges}</h1>\n");
        Self { title, body, headings: vec![], contents_at: None, figures: vec![] }
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.contents_at.get_or_insert(self.body.len());
        self.body += &format!("<h2 id=\"part-{}\">{}</h2>\n", self.headings.len(), escape(text));
        self.headings.push(escape(text));
        self
    }

    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.body += &format!("<p>{}</p>\n", escape(text));
        self
    }

    pub fn warning(&mut self, text: &str) -> &mut Self {
        self.body += &format!("<p class=\"warning\" role=\"note\">{}</p>\n", escape(text));
        self
    }

    /// Names and values, such as the settings of a run.
    pub fn facts(&mut self, facts: &[(&str, String)]) -> &mut Self {
        let fact =
            |(name, value): &(&str, String)| format!("<dt>{}</dt><dd>{}</dd>\n", escape(name), escape(value));
        self.body += &format!("<dl>\n{}</dl>\n", facts.iter().map(fact).collect::<String>());
        self
    }

    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.body += &table.html();
        self
    }

    /// Adds a numbered figure, which [`files`](Self::files) also gives as `NAME.svg`. Small ones share a row.
    pub fn figure(&mut self, name: &str, svg: Svg, caption: &str) -> &mut Self {
        let number = self.figures.len() + 1;
        self.body += &format!(
            "<figure style=\"width:{:.0}px\">{}<figcaption><b>Figure {number}.</b> {}</figcaption></figure>\n",
            svg.width(),
            svg.markup(),
            escape(caption)
        );
        self.figures.push((format!("{name}.svg"), svg));
        self
    }

    pub fn html(&self) -> String {
        let (head, rest) = self.body.split_at(self.contents_at.unwrap_or(0));
        let link = |(index, text)| format!("<a href=\"#part-{index}\">{text}</a>\n");
        let links: String = self.headings.iter().enumerate().map(link).collect();
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <title>{}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n<main>\n{head}<nav>\n{links}</nav>\n{rest}\
             </main>\n<footer>goldeye {}</footer>\n</body>\n</html>\n",
            self.title,
            env!("CARGO_PKG_VERSION")
        )
    }

    /// The names and contents of each figure's own file, and of `report.html`.
    pub fn files(&self) -> Vec<(String, String)> {
        let figures = self.figures.iter().map(|(name, svg)| (name.clone(), svg.markup()));
        figures.chain([("report.html".into(), self.html())]).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page(text: &str, value: f64) -> Page {
        let mut plot = Plot::new(Axis::categories(text, [text]), Axis::linear(text)).title(text);
        plot.add(Series::curve(text, [[0.0, value]]).band([[value, 2.0 * value]]));
        plot.add(Series::level(text, value));
        let mut grid = Grid::new(40.0).columns([text]);
        grid.row(text, [Cell::new(Raster::grey(&[value as f32], 1)).caption(text)]);
        let mut table = Table::new([text, text]);
        table.row([text, text]);
        let mut page = Page::new(text, &[text]);
        page.heading(text).paragraph(text).warning(text).facts(&[(text, text.into())]).table(&table);
        page.figure("plot", plot.svg(), text).figure("grid", grid.svg(), text);
        page
    }

    #[test]
    fn text_never_becomes_markup() {
        let files = page("<x a=\"b\" c='d'>&\u{1}", 1.0).files();
        let names: Vec<_> = files.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names, ["plot.svg", "grid.svg", "report.html"]);
        for (_, content) in files {
            assert!(content.contains("&lt;x a=&quot;b&quot; c=&#39;d&#39;&gt;&amp;\u{fffd}"));
            assert!(!content.contains("<x") && !content.contains('\u{1}'));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_number_gives_a_drawing_of_finite_numbers(value in prop::num::f64::ANY) {
            let (_, plot) = page("a", value).files().remove(0);
            prop_assert!(!plot.contains("NaN") && !plot.contains("inf"), "{plot}");
        }
    }
}
