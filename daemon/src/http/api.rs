//! The calls under `/api`, and `/healthz`.

use std::io::Cursor;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use goldeye_proto::binary::Kind;
use goldeye_proto::{Camera, CameraChange, Error, Health, Recording, RecordingChange};
use goldeye_proto::{Reset, SetupChange, Status, Swap};
use goldeye_report::picture;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::app::App;
use super::body::{read_body, read_json};
use super::error::{ApiError, ApiResult};
use crate::live::Refusal;

/// Runs a call that waits for a thread or a disk. It completes even if the caller hangs up.
pub async fn blocking<S: Send + Sync + 'static, T: Send + 'static>(
    service: Arc<S>,
    call: impl FnOnce(&Arc<S>) -> Result<T, Refusal> + Send + 'static,
) -> ApiResult<Json<T>> {
    let outcome = tokio::task::spawn_blocking(move || call(&service)).await;
    Ok(Json(outcome.map_err(|error| Refusal::Failed(error.to_string()))??))
}

/// Source, model, rates, latency and losses
#[utoipa::path(get, path = "/api/status", responses(
    (status = 200, description = "The status", body = Status),
))]
pub async fn status(State(app): State<App>) -> Json<Status> {
    Json(app.live.status())
}

/// Whether the pipeline is able to work
#[utoipa::path(get, path = "/healthz", responses(
    (status = 200, description = "It is able to", body = Health),
    (status = 503, description = "The camera is missing or does not fit, the source has stalled, or a thread is stuck", body = Error),
))]
pub async fn health(State(app): State<App>) -> ApiResult<Json<Health>> {
    app.live.health().map_err(|why| ApiError(StatusCode::SERVICE_UNAVAILABLE, why))?;
    Ok(Json(Health { status: "ok".into() }))
}

/// Clear the network's state between two steps
#[utoipa::path(post, path = "/api/reset", responses(
    (status = 200, description = "The state is cleared", body = Reset),
))]
pub async fn reset(State(app): State<App>) -> ApiResult<Json<Reset>> {
    blocking(app.live, |live| live.reset()).await
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ImageOf {
    #[default]
    Step,
    Segment,
    Measured,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImageOptions {
    /// The latest step (the default), the last segment that finished, or that segment's measured image.
    #[param(inline)]
    of: Option<ImageOf>,
}

/// The latest reconstruction, in grey
#[utoipa::path(get, path = "/api/image.png", params(ImageOptions), responses(
    (status = 200, description = "The image", content_type = "image/png"),
    (status = 404, description = "Nothing has been reconstructed yet", body = Error),
))]
pub async fn image(
    State(app): State<App>,
    options: Result<Query<ImageOptions>, QueryRejection>,
) -> ApiResult<impl IntoResponse> {
    let Query(options) = options.map_err(|error| ApiError(error.status(), error.body_text()))?;
    let kind = match options.of.unwrap_or_default() {
        ImageOf::Step => Kind::StepImage,
        ImageOf::Segment => Kind::SegmentImage,
        ImageOf::Measured => Kind::MeasuredImage,
    };
    let latest = app.live.latest_image(kind).ok_or_else(|| {
        let why = match kind {
            Kind::MeasuredImage => {
                "there is no measured image; each segment has one if the model knows its optics"
            }
            _ => "there is no image yet; one comes with the first trigger segment",
        };
        ApiError(StatusCode::NOT_FOUND, why.into())
    })?;
    let header = latest.header;
    let mut png = Cursor::new(Vec::new());
    let facts = [
        ("goldeye-segment", header.segment.to_string()),
        ("goldeye-step", header.step.to_string()),
        ("goldeye-present", latest.present.to_string()),
        ("goldeye-drifted", latest.drifted.to_string()),
        ("goldeye-expected-iou", latest.expected_iou.map_or("null".into(), |iou| iou.to_string())),
        ("goldeye-doubtful", header.flags.doubtful.to_string()),
        ("goldeye-damaged", header.flags.damaged.to_string()),
        ("goldeye-simulated", header.flags.simulated.to_string()),
        ("goldeye-unvalidated", header.flags.unvalidated.to_string()),
    ];
    picture::write_tile(&mut png, &latest.tile, &facts)
        .map_err(|error| Refusal::Failed(error.to_string()))?;
    Ok(([(CONTENT_TYPE, "image/png")], facts, png.into_inner()))
}

/// Download the running weights
#[utoipa::path(get, path = "/api/weights", responses(
    (status = 200, description = "A .safetensors file", content_type = "application/octet-stream"),
    (status = 404, description = "No model is loaded", body = Error),
))]
pub async fn get_weights(State(app): State<App>) -> ApiResult<impl IntoResponse> {
    let weights = app.live.weights().ok_or_else(|| {
        ApiError(StatusCode::NOT_FOUND, "no model is loaded; PUT a weights file here".into())
    })?;
    let name = format!("attachment; filename=\"{}.safetensors\"", weights.model.id());
    Ok((
        [(CONTENT_TYPE, "application/octet-stream".into()), (CONTENT_DISPOSITION, name)],
        weights.bytes.clone(),
    ))
}

/// Swap the weights
///
/// Takes effect between two segments, and answers once the new model is running.
#[utoipa::path(put, path = "/api/weights",
    request_body(description = "A goldeye .safetensors file", content_type = "application/octet-stream"),
    responses(
        (status = 200, description = "The new model is running", body = Swap),
        (status = 409, description = "The open segment did not close in time", body = Error),
        (status = 413, description = "The file is too large", body = Error),
        (status = 422, description = "The file is damaged or foreign, or does not fit the source", body = Error),
        (status = 500, description = "The state folder cannot take the file", body = Error),
    ),
)]
pub async fn put_weights(State(app): State<App>, body: Body) -> ApiResult<Json<Swap>> {
    let turn = app.upload.acquire_owned().await;
    let bytes = read_body(body, goldeye_model::MAX_FILE_BYTES).await?;
    blocking(app.live, move |live| {
        let _turn = turn;
        live.swap(bytes.into())
    })
    .await
}

/// Go back to the weights before the last swap
#[utoipa::path(post, path = "/api/weights/rollback", responses(
    (status = 200, description = "The earlier model is running", body = Swap),
    (status = 409, description = "There is nothing to go back to", body = Error),
))]
pub async fn rollback(State(app): State<App>) -> ApiResult<Json<Swap>> {
    blocking(app.live, |live| live.rollback()).await
}

/// The camera's biases and hardware region
#[utoipa::path(get, path = "/api/camera", responses(
    (status = 200, description = "The settings", body = Camera),
    (status = 409, description = "No camera is open", body = Error),
))]
pub async fn get_camera(State(app): State<App>) -> ApiResult<Json<Camera>> {
    Ok(Json(app.live.camera()?))
}

/// Change the camera's settings
///
/// Answers with the values read back from the camera.
#[utoipa::path(put, path = "/api/camera", request_body = CameraChange, responses(
    (status = 200, description = "The settings, as read back", body = Camera),
    (status = 409, description = "No camera is open, or a recording is on", body = Error),
    (status = 422, description = "The camera refused a value", body = Error),
))]
pub async fn put_camera(State(app): State<App>, body: Body) -> ApiResult<Json<Camera>> {
    let change = read_json(body).await?;
    blocking(app.live, |live| live.change_camera(change)).await
}

/// The recording in progress, or the last one
#[utoipa::path(get, path = "/api/recording", responses(
    (status = 200, description = "The recording", body = Recording),
))]
pub async fn get_recording(State(app): State<App>) -> Json<Recording> {
    Json(app.live.status().recording)
}

/// Start or stop recording
#[utoipa::path(put, path = "/api/recording", request_body = RecordingChange, responses(
    (status = 200, description = "The file has been made, or closed", body = Recording),
    (status = 409, description = "The source is not running, or a recording is already on", body = Error),
    (status = 500, description = "The recordings folder is full or cannot be written", body = Error),
))]
pub async fn put_recording(State(app): State<App>, body: Body) -> ApiResult<Json<Recording>> {
    let change = read_json(body).await?;
    blocking(app.live, move |live| live.change_recording(change)).await
}

/// Choose the region that `setup` messages describe
#[utoipa::path(put, path = "/api/setup", request_body = SetupChange, responses(
    (status = 200, description = "The region is chosen", body = SetupChange),
    (status = 422, description = "The region is empty or leaves the sensor", body = Error),
))]
pub async fn put_setup(State(app): State<App>, body: Body) -> ApiResult<Json<SetupChange>> {
    let change: SetupChange = read_json(body).await?;
    app.live.study_region(change.region)?;
    Ok(Json(change))
}
