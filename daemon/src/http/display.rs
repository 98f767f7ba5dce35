//! `POST /api/display`, by which the `/display` page plays.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use goldeye_proto::{Error, PlayerOrder, PlayerReport};

use super::app::App;
use super::body::read_json;
use super::error::ApiResult;
use crate::display::PlayerError;
use crate::live::Refusal;

/// Report what a player has shown, and fetch what it is to show
///
/// The `/display` page calls this ten times a second. A player that is silent for 3 s gives up its place.
#[utoipa::path(post, path = "/api/display", request_body = PlayerReport, responses(
    (status = 200, description = "The showings to add to its queue", body = PlayerOrder),
    (status = 409, description = "Another player has the display", body = Error),
    (status = 422, description = "The frame period or the times cannot be right", body = Error),
))]
pub async fn exchange(State(app): State<App>, body: Body) -> ApiResult<Json<PlayerOrder>> {
    let order = app.live.display.exchange(&read_json(body).await?).map_err(|error| match error {
        PlayerError::Taken => Refusal::NotNow(error.to_string()),
        _ => Refusal::Invalid(error.to_string()),
    })?;
    Ok(Json(order))
}
