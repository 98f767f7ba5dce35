//! `GET /ws`.

use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{self, WebSocket};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::SinkExt;
use goldeye_proto::{Error, Message, PROTOCOL, Topic};
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};
use tokio::time::{sleep, timeout};
use utoipa::IntoParams;

use super::app::App;
use super::error::{ApiError, ApiResult};
use crate::live::hub::{self, Backlog, Subscription};

/// Clients have nothing to say but ping and close.
const MAX_INCOMING_BYTES: usize = 1024;
/// A client that takes nothing for this long gives up its place.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A quiet socket is pinged, or a proxy would drop it, and a vanished client would keep its place for ever.
const PING_AFTER: Duration = Duration::from_secs(20);
/// How long a client has to answer a close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// Topics, separated by commas. The default is `steps,segments,images`.
    topics: Option<String>,
    /// How many finished segments to replay first, or `all`. Without it the first client of a
    /// recording starts at its start, and any other client starts now.
    backlog: Option<String>,
}

impl Options {
    fn topics(&self) -> ApiResult<Vec<Topic>> {
        let names = self.topics.as_deref().unwrap_or("steps,segments,images").split(',');
        let topics = names.map(|name| Topic::deserialize(name.trim().into_deserializer()));
        let topics: Result<_, value::Error> = topics.collect();
        topics.map_err(|error| ApiError(StatusCode::BAD_REQUEST, format!("topics: {error}")))
    }

    fn backlog(&self) -> ApiResult<Backlog> {
        match self.backlog.as_deref() {
            None => Ok(Backlog::Unclaimed),
            Some("all") => Ok(Backlog::All),
            Some(count) => count.parse().map(Backlog::Segments).map_err(|_| {
                ApiError(StatusCode::BAD_REQUEST, "backlog must be a number of segments, or `all`".into())
            }),
        }
    }
}

/// The live stream
///
/// A websocket of JSON text messages and binary images.
#[utoipa::path(get, path = "/ws", params(Options), responses(
    (status = 101, description = "Each text message is a Message", body = Message),
    (status = 503, description = "Too many clients", body = Error),
))]
pub async fn stream(
    State(app): State<App>,
    options: Result<Query<Options>, QueryRejection>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> ApiResult<Response> {
    let Query(options) = options.map_err(|error| ApiError(error.status(), error.body_text()))?;
    let topics = options.topics()?;
    let backlog = options.backlog()?;
    // This comes first, since only by a plain request can a browser learn why it was refused.
    let slot = app.sockets.clone().try_acquire_owned().map_err(|_| {
        let why = "too many websocket clients; close one, or raise http.max_clients";
        ApiError(StatusCode::SERVICE_UNAVAILABLE, why.into())
    })?;
    let upgrade = upgrade.map_err(|error| {
        ApiError(error.status(), format!("{}; open /ws with a websocket client", error.body_text()))
    })?;
    // Subscribing before the handshake is answered leaves no moment in which a step could slip by.
    let subscription = app.live.hub.subscribe(topics.clone(), backlog);
    let status = topics.contains(&Topic::Status).then(|| Message::Status(Box::new(app.live.status())));
    let greeting = [Message::Hello { protocol: PROTOCOL, topics }].into_iter().chain(status);
    let greeting = greeting.map(|message| hub::text(&message)).collect();
    let upgrade = upgrade
        .read_buffer_size(MAX_INCOMING_BYTES)
        .max_frame_size(MAX_INCOMING_BYTES)
        .max_message_size(MAX_INCOMING_BYTES);
    Ok(upgrade.on_upgrade(async move |socket| {
        relay(socket, greeting, subscription).await;
        drop(slot);
    }))
}

async fn relay(mut socket: WebSocket, mut batch: Vec<ws::Message>, mut subscription: Subscription) {
    loop {
        let is_last = matches!(batch.last(), Some(ws::Message::Close(_)));
        let send = async {
            for message in batch {
                socket.feed(message).await?;
            }
            socket.flush().await
        };
        if !matches!(timeout(STALL_TIMEOUT, send).await, Ok(Ok(()))) {
            return;
        }
        if is_last {
            // Whatever reaches a closed TCP socket resets it, and the messages still on their way are lost.
            let _ = timeout(CLOSE_TIMEOUT, answer_to_close(&mut socket)).await;
            return;
        }
        batch = tokio::select! {
            batch = subscription.next() => batch,
            () = sleep(PING_AFTER) => vec![ws::Message::Ping(Default::default())],
            incoming = socket.recv() => match incoming {
                // The flush sends tungstenite's answer to a ping or a close.
                Some(Ok(_)) => Vec::new(),
                Some(Err(error)) => vec![ws::Message::Close(Some(refusal(error)))],
                None => return,
            },
        };
    }
}

/// Never returns after a fault, since nothing more can then be read.
async fn answer_to_close(socket: &mut WebSocket) {
    while let Some(Ok(message)) = socket.recv().await {
        if matches!(message, ws::Message::Close(_)) {
            return;
        }
    }
    std::future::pending().await
}

fn refusal(error: axum::Error) -> ws::CloseFrame {
    let code = match error.into_inner().downcast_ref() {
        Some(tungstenite::Error::Capacity(_)) => ws::close_code::SIZE,
        Some(tungstenite::Error::Utf8(_)) => ws::close_code::INVALID,
        _ => ws::close_code::PROTOCOL,
    };
    ws::CloseFrame { code, reason: "a client sends only pings and a close; use the HTTP API".into() }
}
