//! Tables, for a page or a terminal.

use super::svg::escape;

/// Each row begins with its name. In a cell, what follows a line break is small print, which a terminal omits.
#[derive(Clone, Debug)]
pub struct Table {
    /// The header first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: vec![] };
        table.row(header);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.rows.push(cells.into_iter().map(|cell| cell.to_string()).collect());
        self
    }

    pub(super) fn html(&self) -> String {
        let row = |(index, cells): (usize, &Vec<String>)| {
            let cell = |(column, text): (usize, &String)| {
                let tag = if index == 0 || column == 0 { "th" } else { "td" };
                match escape(text).split_once('\n') {
                    Some((main, small)) => format!("<{tag}>{main}<small>{small}</small></{tag}>"),
                    None => format!("<{tag}>{}</{tag}>", escape(text)),
                }
            };
            format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
        };
        let rows: Vec<String> = self.rows.iter().enumerate().map(row).collect();
        format!(
            "<div class=\"table\"><table>\n<thead>{}</thead>\n<tbody>\n{}</tbody>\n</table></div>\n",
            rows[0],
            rows[1..].concat()
        )
    }

    /// Columns aligned with spaces.
    pub fn text(&self) -> String {
        let main = |cell: &String| cell.lines().next().unwrap_or_default().to_owned();
        let width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| main(cell).chars().count()).max().unwrap_or(0)
        };
        let line = |row: &Vec<String>| {
            let cell = |(column, cell)| match column == 0 {
                true => format!("{:<1$}", main(cell), width(column)),
                false => format!("{:>1$}", main(cell), width(column)),
            };
            format!("{}\n", row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end())
        };
        self.rows.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_print_is_on_the_page_only() {
        let mut table = Table::new(["", "IoU"]);
        table.row(["model", "0.66\n0.64 to 0.68"]).row(["blank image", "0"]);
        assert_eq!(table.text(), "              IoU\nmodel        0.66\nblank image     0\n");
        assert!(table.html().contains("<th>model</th><td>0.66<small>0.64 to 0.68</small></td>"));
    }
}
