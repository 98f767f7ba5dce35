//! The light of a target on each pixel: through the entry map, the blur, the exit map and the lens.

use goldeye_numerics::{Matrix, padded};

use crate::blur::{Blur, Patch};
use crate::{LightPath, Settings, SettingsError, Target};

/// Where a pixel looks in the blurred picture, which is read there bilinearly.
#[derive(Clone, Copy, Default)]
struct Sight {
    /// The upper left of four neighbours, in the picture's padded rows.
    corner: u32,
    right: f32,
    down: f32,
    /// The exit map there. It is 0 in the padding.
    gain: f32,
}

impl Sight {
    #[inline(always)]
    fn read(self, picture: &Matrix) -> f32 {
        let window = &picture.data[self.corner as usize..][..picture.stride() + 2];
        let along = |left: usize| window[left] + self.right * (window[left + 1] - window[left]);
        let upper = along(0);
        upper + self.down * (along(picture.stride()) - upper)
    }
}

/// Pictures have the region's rows, each padded to whole vectors. An endless, evenly lit plane gives 1.
pub struct Projector {
    path: LightPath,
    blur: Blur,
    settings: Settings,
    target: Target,
    /// Where the target is in the present picture.
    centre: Option<[f32; 2]>,
    /// One for each value of `seen`; none if the exit face and the lens are perfect.
    sights: Vec<Sight>,
    seen: Vec<f32>,
    /// The entry map at the cells in which patches are gathered. Made when it is first needed.
    canvas_entry: Option<Matrix>,
}

/// The middles of a row of cells about `middle_mm`.
fn cells_mm(count: usize, cell_mm: f64, middle_mm: f64) -> Vec<f64> {
    (0..count).map(|cell| middle_mm + (cell as f64 + 0.5 - count as f64 / 2.0) * cell_mm).collect()
}

impl Projector {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let path = LightPath::new(settings);
        let width = usize::from(settings.region.width);
        let height = usize::from(settings.region.height);
        let (blur, sights) = if settings.unevenness == 0.0 && settings.lens_distortion == 0.0 {
            (Blur::new(settings, [width, height], 1.0)?, Vec::new())
        } else {
            // The blurred picture holds all that the lens sees, and a border to read it bilinearly.
            let size = [width + 2, height + 2];
            (Blur::new(settings, size, path.widest_stretch())?, sights(settings, &path, size))
        };
        Ok(Self {
            path,
            blur,
            settings: settings.clone(),
            target: Target::default(),
            centre: None,
            seen: vec![0.0; sights.len()],
            sights,
            canvas_entry: None,
        })
    }

    pub fn path(&self) -> &LightPath {
        &self.path
    }

    fn entry_is_even(&self) -> bool {
        self.settings.beam_mm == 0.0 && self.settings.unevenness == 0.0
    }

    /// Chooses the target of the pictures that follow.
    pub fn load(&mut self, target: &Target) {
        self.target = target.clone();
        self.centre = None;
        if self.entry_is_even() {
            self.blur.load(&target.to_f32());
        }
    }

    /// The target with its centre at `centre`, from 0 to 1 across the region.
    pub fn picture(&mut self, centre: [f32; 2]) -> &[f32] {
        if self.centre.replace(centre) != Some(centre) {
            if !self.entry_is_even() {
                let size = self.target.size();
                let [xs_mm, ys_mm] = [0, 1].map(|axis| {
                    let middle_mm = (f64::from(centre[axis]) - 0.5) * self.settings.region_mm()[axis];
                    cells_mm(size, self.settings.tile_mm / size as f64, middle_mm)
                });
                let entry = self.path.entry_map(&xs_mm, &ys_mm);
                let mut tile = self.target.to_f32();
                for (y, row) in tile.chunks_exact_mut(size).enumerate() {
                    row.iter_mut().zip(entry.row(y)).for_each(|(value, entry)| *value *= entry);
                }
                self.blur.load(&tile);
            }
            self.blur.draw(centre);
            self.look();
        }
        self.present()
    }

    /// A display's picture. The target is unloaded.
    pub fn spread(&mut self, patches: &[Patch]) -> &[f32] {
        if !self.entry_is_even() && self.canvas_entry.is_none() {
            let [xs_mm, ys_mm] =
                self.blur.canvas_size().map(|cells| cells_mm(cells, self.settings.pixel_mm, 0.0));
            self.canvas_entry = Some(self.path.entry_map(&xs_mm, &ys_mm));
        }
        self.centre = None;
        self.blur.draw_patches(patches, self.canvas_entry.as_ref());
        self.look();
        self.present()
    }

    /// In reflection, the light that a white plane returns: the beam times the exit map.
    pub fn lamp(&self, x: usize, y: usize) -> f32 {
        let sight = self.sights.get(y * padded(self.settings.region.width.into()) + x);
        self.path.beam(self.path.lens(x as f64 + 0.5, y as f64 + 0.5)) * sight.map_or(1.0, |sight| sight.gain)
    }

    fn look(&mut self) {
        let picture = self.blur.picture();
        self.seen
            .iter_mut()
            .zip(&self.sights)
            .for_each(|(seen, sight)| *seen = sight.gain * sight.read(picture));
    }

    fn present(&self) -> &[f32] {
        if self.sights.is_empty() { &self.blur.picture().data } else { &self.seen }
    }
}

/// For a blurred picture of this width and height.
fn sights(settings: &Settings, path: &LightPath, size: [usize; 2]) -> Vec<Sight> {
    let cell_mm = settings.pixel_mm * path.widest_stretch();
    let [xs_mm, ys_mm] = size.map(|cells| cells_mm(cells, cell_mm, 0.0));
    let exit = path.exit_map(&xs_mm, &ys_mm);
    let width = usize::from(settings.region.width);
    let mut sights = vec![Sight::default(); padded(width) * usize::from(settings.region.height)];
    for (y, row) in sights.chunks_exact_mut(padded(width)).enumerate() {
        for (x, sight) in row[..width].iter_mut().enumerate() {
            let place = path.lens(x as f64 + 0.5, y as f64 + 0.5);
            let column = (place.x_mm - xs_mm[0]) / cell_mm;
            let line = (place.y_mm - ys_mm[0]) / cell_mm;
            sight.corner = line as u32 * exit.stride() as u32 + column as u32;
            sight.right = (column - f64::from(column as u32)) as f32;
            sight.down = (line - f64::from(line as u32)) as f32;
            sight.gain = sight.read(&exit);
        }
    }
    sights
}
