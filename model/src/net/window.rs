//! The cells of a layer on which a result depends.
//!
//! A U-Net draws on its whole grid, and only the tile in the middle is kept. So its last layers are needed only there,
//! with a margin of one cell for each convolution still to come.

use std::ops::Range;

use super::layer::{LayerInput, Module, Shape};

/// A rectangle of cells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Window {
    pub fn whole(shape: Shape) -> Self {
        Self { rows: 0..shape.height, columns: 0..shape.width }
    }

    pub fn pixels(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// Changes both axes alike, and cuts the result to a shape.
    fn map(&self, shape: Shape, change: impl Fn(&Range<usize>) -> Range<usize>) -> Self {
        let [rows, columns] = [&self.rows, &self.columns].map(change);
        Self {
            rows: rows.start..rows.end.min(shape.height),
            columns: columns.start..columns.end.min(shape.width),
        }
    }

    fn around(&self, other: &Self) -> Self {
        let both = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        Self { rows: both(&self.rows, &other.rows), columns: both(&self.columns, &other.columns) }
    }
}

impl Module {
    /// Works out what each layer of a module of 3 x 3 convolutions must give, if only `wanted` is used of the result.
    pub(super) fn need_only(&mut self, wanted: Window) {
        let shapes: Vec<Shape> = self.layers.iter().map(|layer| layer.shape).collect();
        let mut needed = vec![None; self.output];
        needed.push(Some(wanted));
        for layer in self.layers[..=self.output].iter_mut().rev() {
            layer.needed = needed.pop().flatten().expect("every layer leads to the result");
            let mut need = |index: usize, window: Window| {
                needed[index] =
                    Some(needed[index].as_ref().map_or(window.clone(), |other| window.around(other)));
            };
            layer.residual.into_iter().for_each(|residual| need(residual, layer.needed.clone()));
            for source in &mut layer.sources {
                let copies = if matches!(source.input, LayerInput::Doubled(_)) { 2 } else { 1 };
                source.needed = (layer.needed).map(source.shape, |cells| {
                    cells.start.saturating_sub(1) / copies..(cells.end + 1).div_ceil(copies)
                });
                if let Some(above) = source.input.layer() {
                    let pooled = if source.input == LayerInput::Pooled(above) { 2 } else { 1 };
                    need(
                        above,
                        source.needed.map(shapes[above], |cells| pooled * cells.start..pooled * cells.end),
                    );
                }
            }
        }
    }
}
