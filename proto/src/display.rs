//! What passes between the daemon and the page that plays its stimulus.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The screen that shows targets for the daemon.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Display {
    /// A `/display` page is playing.
    pub page: bool,
    /// Targets can be shown: by that page, or by the virtual bench's own screen.
    pub ready: bool,
    /// Targets are being shown and recorded.
    pub showing: bool,
    /// The frame period, while it is ready.
    pub frame_us: Option<u32>,
    /// How long one target takes, with its markers.
    pub target_s: Option<f64>,
    /// Targets shown since the start.
    pub shown: u64,
    /// Those of them that had a late or dropped frame.
    pub late: u64,
}

/// What a player has done since it last called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(deny_unknown_fields)]
pub struct PlayerReport {
    /// Chosen by the player, at random. One plays at a time.
    pub player: u32,
    /// The side of its square, in pixels of the screen.
    pub side: u32,
    /// Its frame period: a whole number of the screen's refreshes.
    pub frame_us: u32,
    pub played: Vec<Played>,
    /// The showings that it has been given and has yet to finish. Any other is taken as lost.
    pub queued: Vec<u64>,
    /// It stops playing.
    #[serde(default)]
    pub leaving: bool,
}

/// When the pictures of a showing really appeared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(deny_unknown_fields)]
pub struct Played {
    pub id: u64,
    /// One for each picture, on the player's own clock.
    pub times_us: Vec<u64>,
}

/// What a player is to show after all that it has queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PlayerOrder {
    pub showings: Vec<Showing>,
    pub display: Display,
}

/// One target between its markers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Showing {
    pub id: u64,
    /// Black on white, for a bench in reflection. Otherwise white on black.
    pub inverted: bool,
    /// The side of a tile, as a share of the square's.
    pub tile_span: f64,
    /// A square tile, row by row, from 0 to 255.
    pub target: Vec<u8>,
    /// The same for the marker's dot.
    pub dot: Vec<u8>,
    pub slides: Vec<Slide>,
}

/// One picture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Slide {
    pub shows: Figure,
    /// For how many frames it stays.
    pub frames: u32,
    /// The tile's centre, from 0 to 1 across the square.
    pub x: f64,
    pub y: f64,
    /// How far the tile has appeared, from 0 to 1.
    pub level: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Nothing,
    Dot,
    Target,
}
