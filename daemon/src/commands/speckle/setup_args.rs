//! The options that describe the diffuser bench, shared by `simulate` and `study`.

use goldeye_speckle::waves::Setup;

const PAPER: Setup = Setup::PAPER;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Diffuser bench")]
pub struct SetupArgs {
    /// The diffuser's grain: the full width at half height of the correlation against shift
    #[arg(long, alias = "grain", value_name = "UM", default_value_t = PAPER.grain_um)]
    grain_um: f64,
    /// From the mirrors to the diffuser
    #[arg(long, value_name = "CM", default_value_t = PAPER.object_cm)]
    object_cm: f64,
    /// From the diffuser to the camera
    #[arg(long, value_name = "CM", default_value_t = PAPER.camera_cm)]
    camera_cm: f64,
    /// The diameter of the iris behind the diffuser
    #[arg(long, value_name = "MM", default_value_t = PAPER.iris_mm)]
    iris_mm: f64,
    /// The laser's wavelength
    #[arg(long, value_name = "NM", default_value_t = PAPER.wavelength_nm)]
    wavelength_nm: f64,
    /// The pitch of the mirrors
    #[arg(long, value_name = "UM", default_value_t = PAPER.mirror_um)]
    mirror_um: f64,
    /// The mirrors across a target
    #[arg(long, value_name = "N", default_value_t = PAPER.mirrors)]
    mirrors: usize,
    /// The mirrors across a point source [default: 1; in a study, the paper's 3]
    #[arg(long, value_name = "N")]
    point_mirrors: Option<usize>,
    /// The pitch of the camera's pixels
    #[arg(long, value_name = "UM", default_value_t = PAPER.pixel_um)]
    pixel_um: f64,
    /// The camera's pixels across a frame, before binning [default: 512; in a small study, 320]
    #[arg(long, value_name = "PIXELS")]
    window: Option<usize>,
    /// Fixes the diffuser, and all else that is random
    #[arg(long, value_name = "N", default_value_t = PAPER.seed)]
    seed: u64,
}

impl SetupArgs {
    /// The bench that the options describe. `usual` gives what they leave open.
    pub fn over(&self, usual: Setup) -> Setup {
        Setup {
            wavelength_nm: self.wavelength_nm,
            mirror_um: self.mirror_um,
            mirrors: self.mirrors,
            point_mirrors: self.point_mirrors.unwrap_or(usual.point_mirrors),
            object_cm: self.object_cm,
            camera_cm: self.camera_cm,
            iris_mm: self.iris_mm,
            grain_um: self.grain_um,
            pixel_um: self.pixel_um,
            window: self.window.unwrap_or(usual.window),
            seed: self.seed,
            ..usual
        }
    }
}
