//! The dashboard's files, embedded in the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::HeaderName;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// The page runs only its own files, talks only to this daemon, and cannot be framed by another site.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const CSS: &str = "text/css; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const SVG: &str = "image/svg+xml";
const TEXT: &str = "text/plain; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/assets/", $name), $media_type, include_str!(concat!("../../web/", $name)))
    };
}

/// The path, media type and text of each file.
const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("../../web/index.html")),
    ("/display", HTML, include_str!("../../web/display.html")),
    asset!("base.css", CSS),
    asset!("display.css", CSS),
    asset!("heading.css", CSS),
    asset!("panels.css", CSS),
    asset!("teach.css", CSS),
    asset!("icon.svg", SVG),
    asset!("actions.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("charts.js", SCRIPT),
    asset!("controls.js", SCRIPT),
    asset!("display.js", SCRIPT),
    asset!("display-clock.js", SCRIPT),
    asset!("display-player.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("figures.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("history.js", SCRIPT),
    asset!("lesson.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("paint.js", SCRIPT),
    asset!("playback.js", SCRIPT),
    asset!("region.js", SCRIPT),
    asset!("scene.js", SCRIPT),
    asset!("segments.js", SCRIPT),
    asset!("setup.js", SCRIPT),
    asset!("status.js", SCRIPT),
    asset!("stored.js", SCRIPT),
    asset!("stream.js", SCRIPT),
    asset!("tar.js", SCRIPT),
    asset!("teach.js", SCRIPT),
    asset!("timeline.js", SCRIPT),
    asset!("trust.js", SCRIPT),
    asset!("vendor/uPlot.iife.min.js", SCRIPT),
    asset!("vendor/uPlot.min.css", CSS),
    asset!("vendor/uPlot.LICENSE", TEXT),
];

/// `GET /`, `/display` and everything under `/assets/`.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, text)| {
        router.route(path, get(async move || (headers(media_type), text)))
    })
}

fn headers(media_type: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        // After an upgrade the page must match the daemon's messages.
        (CACHE_CONTROL, "no-cache"),
    ]
}
