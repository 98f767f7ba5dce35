//! The calls under `/api/teach`, and the stored recordings.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use goldeye_proto::{Error, Example, Lesson, LessonPart, LessonPlan, Swap, Teach, Upload};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use utoipa::{IntoParams, OpenApi};

use super::api::blocking;
use super::app::App;
use super::body::{read_body, read_json};
use super::error::{ApiError, ApiResult};
use crate::teach::download::Download;
use crate::teach::{recordings, upload};

const CHUNK_BYTES: usize = 1 << 18;
/// A download that takes nothing for this long is given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A report is shown as a page of no origin, so that nothing in it could call the daemon.
const REPORT_POLICY: &str = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'";

#[derive(OpenApi)]
#[openapi(
    paths(
        overview,
        start,
        lesson,
        discard,
        cancel,
        resume,
        deploy,
        examples,
        get_file,
        delete_file,
        put_targets,
        delete_targets,
        get_recording,
        delete_recording,
    ),
    components(schemas(LessonPart))
)]
pub struct Document;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/teach", get(overview))
        .route("/api/teach/targets", put(put_targets).delete(delete_targets))
        .route("/api/teach/lessons", post(start))
        .route("/api/teach/lessons/{number}", get(lesson).delete(discard))
        .route("/api/teach/lessons/{number}/cancel", post(cancel))
        .route("/api/teach/lessons/{number}/resume", post(resume))
        .route("/api/teach/lessons/{number}/deploy", post(deploy))
        .route("/api/teach/lessons/{number}/examples", get(examples))
        .route("/api/teach/lessons/{number}/files/{part}", get(get_file).delete(delete_file))
        .route("/api/teach/recordings/{number}", get(get_recording).delete(delete_recording))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Numbered {
    number: u32,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct PartOf {
    number: u32,
    part: LessonPart,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Named {
    /// What to list them as. It names no file.
    name: Option<String>,
}

type InPath<T> = Result<Path<T>, PathRejection>;

fn parse<T>(path: InPath<T>) -> ApiResult<T> {
    path.map(|Path(value)| value).map_err(|error| ApiError(error.status(), error.body_text()))
}

/// Every lesson, the uploaded targets, the recordings, and the space that they take
#[utoipa::path(get, path = "/api/teach", responses(
    (status = 200, description = "All that is stored", body = Teach),
))]
async fn overview(State(app): State<App>) -> ApiResult<Json<Teach>> {
    blocking(app.teacher, |teacher| Ok(teacher.overview())).await
}

/// Start a lesson
///
/// It shows and records targets, fits a model and scores it. `teaching` in the status says how far it is.
#[utoipa::path(post, path = "/api/teach/lessons", request_body = LessonPlan, responses(
    (status = 200, description = "It is under way", body = Lesson),
    (status = 409, description = "Nothing can show targets, another lesson is at work, or there is no room", body = Error),
    (status = 422, description = "A value is out of range, or the targets are too few", body = Error),
))]
async fn start(State(app): State<App>, body: Body) -> ApiResult<Json<Lesson>> {
    let plan = read_json(body).await?;
    blocking(app.teacher, |teacher| teacher.start(plan)).await
}

/// One lesson, with its scores and files
#[utoipa::path(get, path = "/api/teach/lessons/{number}", params(Numbered), responses(
    (status = 200, description = "The lesson", body = Lesson),
    (status = 404, description = "There is no such lesson", body = Error),
))]
async fn lesson(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Lesson>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.lesson(number)).await
}

/// Delete a lesson and all its files
#[utoipa::path(delete, path = "/api/teach/lessons/{number}", params(Numbered), responses(
    (status = 200, description = "What is left", body = Teach),
    (status = 409, description = "It is at work", body = Error),
))]
async fn discard(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Teach>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.delete(number, None).map(|()| teacher.overview())).await
}

/// Stop a lesson, and keep the files of the stages that it has finished
#[utoipa::path(post, path = "/api/teach/lessons/{number}/cancel", params(Numbered), responses(
    (status = 200, description = "The lesson", body = Lesson),
    (status = 409, description = "It is not at work", body = Error),
))]
async fn cancel(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Lesson>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.cancel(number)).await
}

/// Go on with a lesson that has stopped
#[utoipa::path(post, path = "/api/teach/lessons/{number}/resume", params(Numbered), responses(
    (status = 200, description = "It is under way", body = Lesson),
    (status = 409, description = "It has no whole recording, or another is at work", body = Error),
))]
async fn resume(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Lesson>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.resume(number)).await
}

/// Swap a lesson's model in
#[utoipa::path(post, path = "/api/teach/lessons/{number}/deploy", params(Numbered), responses(
    (status = 200, description = "The model is running", body = Swap),
    (status = 409, description = "The lesson is not ready", body = Error),
))]
async fn deploy(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Swap>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.deploy(number)).await
}

/// The first check targets, and each model's image of them
#[utoipa::path(get, path = "/api/teach/lessons/{number}/examples", params(Numbered), responses(
    (status = 200, description = "The images", body = Vec<Example>),
    (status = 404, description = "The lesson has not been scored", body = Error),
))]
async fn examples(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Vec<Example>>> {
    let Numbered { number } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.examples(number)).await
}

/// Download a part of a lesson
#[utoipa::path(get, path = "/api/teach/lessons/{number}/files/{part}", params(PartOf), responses(
    (status = 200, description = "The file", content_type = "application/octet-stream"),
    (status = 404, description = "The lesson has no such part", body = Error),
))]
async fn get_file(State(app): State<App>, path: InPath<PartOf>) -> ApiResult<Response> {
    let PartOf { number, part } = parse(path)?;
    Ok(send(blocking(app.teacher, move |teacher| teacher.download(number, part)).await?.0))
}

/// Delete a part of a lesson
#[utoipa::path(delete, path = "/api/teach/lessons/{number}/files/{part}", params(PartOf), responses(
    (status = 200, description = "What is left", body = Teach),
    (status = 409, description = "The lesson is at work", body = Error),
))]
async fn delete_file(State(app): State<App>, path: InPath<PartOf>) -> ApiResult<Json<Teach>> {
    let PartOf { number, part } = parse(path)?;
    blocking(app.teacher, move |teacher| teacher.delete(number, Some(part)).map(|()| teacher.overview()))
        .await
}

/// Upload targets, in place of the last ones
#[utoipa::path(put, path = "/api/teach/targets", params(Named),
    request_body(
        description = "An IDX or .npy file, or a tar of pictures; gzipped or not",
        content_type = "application/octet-stream",
    ),
    responses(
        (status = 200, description = "They are stored", body = Upload),
        (status = 413, description = "The file is too large", body = Error),
        (status = 422, description = "It holds no targets that can be read", body = Error),
    ),
)]
async fn put_targets(
    State(app): State<App>,
    query: Result<Query<Named>, QueryRejection>,
    body: Body,
) -> ApiResult<Json<Upload>> {
    let Query(Named { name }) = query.map_err(|error| ApiError(error.status(), error.body_text()))?;
    let turn = app.upload.acquire_owned().await;
    let bytes = read_body(body, upload::MAX_BYTES).await?;
    blocking(app.teacher, move |teacher| {
        let _turn = turn;
        teacher.upload(name.as_deref().unwrap_or("targets"), &bytes)
    })
    .await
}

/// Delete the uploaded targets
#[utoipa::path(delete, path = "/api/teach/targets", responses(
    (status = 200, description = "What is left", body = Teach),
))]
async fn delete_targets(State(app): State<App>) -> ApiResult<Json<Teach>> {
    blocking(app.teacher, |teacher| teacher.delete_upload().map(|()| teacher.overview())).await
}

/// Download a recording of `PUT /api/recording`, in a tar with its settings
#[utoipa::path(get, path = "/api/teach/recordings/{number}", params(Numbered), operation_id = "teach_get_recording", responses(
    (status = 200, description = "The tar", content_type = "application/octet-stream"),
    (status = 409, description = "It is being written", body = Error),
))]
async fn get_recording(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Response> {
    let Numbered { number } = parse(path)?;
    Ok(send(blocking(app.live, move |live| recordings::download(live, number)).await?.0))
}

/// Delete such a recording
#[utoipa::path(delete, path = "/api/teach/recordings/{number}", params(Numbered), responses(
    (status = 200, description = "What is left", body = Teach),
    (status = 409, description = "It is being written", body = Error),
))]
async fn delete_recording(State(app): State<App>, path: InPath<Numbered>) -> ApiResult<Json<Teach>> {
    let Numbered { number } = parse(path)?;
    blocking(app.live, move |live| recordings::delete(live, number).map(|()| app.teacher.overview())).await
}

/// The way from a thread that reads files into a response.
struct Chunks(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(bytes.to_vec()), STALL_TIMEOUT));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Streams it, since a recording may be larger than memory.
fn send(download: Download) -> Response {
    let (media_type, disposition) = match download.name.ends_with(".html") {
        true => ("text/html; charset=utf-8", "inline"),
        false => ("application/octet-stream", "attachment"),
    };
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_DISPOSITION, format!("{disposition}; filename=\"{}\"", download.name)),
        (CONTENT_SECURITY_POLICY, REPORT_POLICY.to_owned()),
    ];
    let (sender, mut chunks) = mpsc::channel(2);
    // Kept back for an error, which cuts the connection, so that half a file never passes for all of it.
    let last_word = sender.clone().try_reserve_owned().expect("the channel is empty");
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        if let Err(error) = download.write(&mut out).and_then(|()| out.flush()) {
            last_word.send(Err(error));
        }
    });
    (headers, Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context))))
        .into_response()
}
