//! The options that describe the virtual bench, shared by `simulate`, `train` and `serve`.

use clap::{Arg, ArgMatches, Command, FromArgMatches, value_parser};
use goldeye_events::{Region, Size};
use goldeye_lab::Result;
use goldeye_optics::{
    Geometry, PixelKind, Rig, Setting, Settings, StreamFormat, TriggerLine, TriggerPattern, Wiring,
};

const HEADING: &str = "Virtual bench";

/// The settings that the user gave. There is one option for each field of [`Settings`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BenchArgs {
    geometry: Option<Geometry>,
    rig: Option<Rig>,
    pixel: Option<PixelKind>,
    sensor: Option<Size>,
    region: Option<Region>,
    numbers: Vec<(&'static str, f64)>,
}

impl BenchArgs {
    /// The geometry's defaults, changed by the options.
    pub fn settings(&self) -> Result<Settings> {
        self.settings_over(Settings::default())
    }

    /// `base`, changed by the options. Another geometry starts from its own defaults. The rig comes first, then
    /// the kind of pixel, and then the single settings.
    pub fn settings_over(&self, base: Settings) -> Result<Settings> {
        let other = self.geometry.filter(|&geometry| geometry != base.geometry);
        let mut settings = other.map_or(base, Settings::new);
        if let Some(rig) = self.rig {
            settings = rig.apply(settings);
        }
        if let Some(pixel) = self.pixel {
            settings = pixel.apply(settings);
        }
        settings.sensor = self.sensor.unwrap_or(settings.sensor);
        settings.region = self.region.unwrap_or(settings.region);
        for &(name, value) in &self.numbers {
            settings.set(name, value)?;
        }
        settings.validate()?;
        Ok(settings)
    }

    /// Whether no option was given.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The bench's trigger line and encoding, for the commands that make a stream of it.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = HEADING)]
pub struct WiringArgs {
    /// What the display signals: gate (active during each target), or a pulse for each target, each frame of a
    /// target, or each picture (blanks included); or none
    #[arg(long, value_name = "gate|target|frame|picture|none", default_value_t)]
    bench_trigger: TriggerPattern,
    /// The trigger line idles high
    #[arg(long)]
    bench_trigger_inverted: bool,
    /// The words that the simulated camera sends
    #[arg(long, value_name = "evt2|evt3", default_value_t)]
    bench_format: StreamFormat,
}

impl WiringArgs {
    pub fn wiring(&self) -> Wiring {
        let trigger = TriggerLine { pattern: self.bench_trigger, inverted: self.bench_trigger_inverted };
        Wiring { trigger, format: self.bench_format }
    }
}

fn option(name: &'static str) -> Arg {
    Arg::new(name).long(name).help_heading(HEADING).hide_short_help(true)
}

fn number_option(setting: &Setting) -> Arg {
    let Setting { name, meaning, min, max, .. } = setting;
    let [usual, reflection] = [Geometry::Transmission, Geometry::Reflection]
        .map(|geometry| setting.value(&Settings::new(geometry)));
    let other = if reflection == usual { String::new() } else { format!("; in reflection {reflection}") };
    option(name)
        .value_name("N")
        .value_parser(value_parser!(f64))
        .allow_negative_numbers(true)
        .help(format!("{meaning} ({min} to {max}) [default: {usual}{other}]"))
}

impl clap::Args for BenchArgs {
    fn augment_args(command: Command) -> Command {
        let Settings { sensor, region, .. } = Settings::default();
        let geometry = option("geometry")
            .value_name("KIND")
            .value_parser(value_parser!(Geometry))
            .hide_short_help(false)
            .help(
                "transmission or reflection; --help lists the bench's other settings [default: transmission]",
            );
        let rig = option("rig")
            .value_name("ideal|lab|harsh")
            .value_parser(value_parser!(Rig))
            .hide_short_help(false)
            .help(
                "The flaws of a real bench, in light and pixels; other options outrank it [default: ideal]",
            );
        let pixel = option("pixel")
            .value_name("v2e|esim|iebcs|voltmeter")
            .value_parser(value_parser!(PixelKind))
            .help("Pixels with the traits of a published simulator, in place of the rig's");
        let sensor = option("bench-sensor")
            .value_name("WIDTHxHEIGHT")
            .value_parser(value_parser!(Size))
            .help(format!("Size of the simulated sensor [default: {sensor}]"));
        let region = option("bench-region")
            .value_name("X,Y,WIDTH,HEIGHT")
            .value_parser(value_parser!(Region))
            .help(format!("The pixels that see the slab [default: {region}]"));
        command.args([geometry, rig, pixel, sensor, region]).args(Settings::NUMBERS.iter().map(number_option))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for BenchArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| Some((setting.name, *matches.get_one(setting.name)?));
        Ok(Self {
            geometry: matches.get_one("geometry").copied(),
            rig: matches.get_one("rig").copied(),
            pixel: matches.get_one("pixel").copied(),
            sensor: matches.get_one("bench-sensor").copied(),
            region: matches.get_one("bench-region").copied(),
            numbers: Settings::NUMBERS.iter().filter_map(given).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
