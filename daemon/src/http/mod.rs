//! The HTTP API, the websocket and the dashboard.

mod api;
mod app;
pub mod assets;
mod body;
mod connections;
mod display;
mod error;
mod guard;
mod metrics;
mod socket;
mod teach;

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use tokio::sync::Semaphore;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use self::app::App;
pub use self::connections::accept;
use self::error::ApiError;
pub use self::guard::Guard;
use crate::live::Live;
use crate::teach::Teacher;

#[derive(OpenApi)]
#[openapi(
    info(title = "goldeye"),
    paths(
        api::status, api::health, api::reset, api::image, api::get_weights, api::put_weights, api::rollback,
        api::get_camera, api::put_camera, api::get_recording, api::put_recording, api::put_setup,
        display::exchange, metrics::metrics, socket::stream, openapi,
    ),
    security((), ("token" = [])),
)]
struct Document;

/// This document
#[utoipa::path(get, path = "/api/openapi.json", responses(
    (status = 200, description = "An OpenAPI 3.1 document", body = Object),
))]
async fn openapi() -> Json<utoipa::openapi::OpenApi> {
    let mut document = Document::openapi().merge_from(teach::Document::openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    Json(document)
}

/// Every route, behind the guard. The dashboard's own files hold no data, and so need no token.
pub fn router(live: Arc<Live>, teacher: Arc<Teacher>, guard: Guard, max_clients: usize) -> Router {
    let guard = Arc::new(guard);
    let app = App {
        live,
        teacher,
        sockets: Arc::new(Semaphore::new(max_clients)),
        upload: Arc::new(Semaphore::new(1)),
    };
    let see_schema = |status, what| ApiError(status, format!("{what}; /api/openapi.json lists the calls"));
    Router::new()
        .route("/ws", get(socket::stream))
        .route("/api/status", get(api::status))
        .route("/api/reset", post(api::reset))
        .route("/api/weights", get(api::get_weights).put(api::put_weights))
        .route("/api/weights/rollback", post(api::rollback))
        .route("/api/image.png", get(api::image))
        .route("/api/camera", get(api::get_camera).put(api::put_camera))
        .route("/api/recording", get(api::get_recording).put(api::put_recording))
        .route("/api/setup", put(api::put_setup))
        .route("/api/display", post(display::exchange))
        .route("/api/openapi.json", get(openapi))
        .route("/healthz", get(api::health))
        .route("/metrics", get(metrics::metrics))
        .merge(teach::routes())
        .layer(from_fn_with_state(guard.clone(), guard::token))
        .merge(assets::routes())
        .fallback(async move || see_schema(StatusCode::NOT_FOUND, "there is no such path".into()))
        .method_not_allowed_fallback(async move |method: Method| {
            see_schema(StatusCode::METHOD_NOT_ALLOWED, format!("this path does not take {method}"))
        })
        .layer(from_fn_with_state(guard, guard::same_site))
        .with_state(app)
}
