//! Request bodies, within limits on their size and on how long they may pause.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::error::{ApiError, ApiResult};

const MAX_JSON_BYTES: usize = 16 << 10;
/// A body that pauses for this long is given up.
const BODY_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn read_body(body: Body, limit: usize) -> ApiResult<Vec<u8>> {
    let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    if stated > limit {
        return Err(too_large(chunks, limit));
    }
    let mut bytes = Vec::with_capacity(stated);
    let stalled =
        |_| ApiError(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving; send it again".into());
    while let Some(chunk) = timeout(BODY_TIMEOUT, chunks.next()).await.map_err(stalled)? {
        let chunk =
            chunk.map_err(|error| ApiError(StatusCode::BAD_REQUEST, format!("the body is cut: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large(chunks, limit));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Many clients read no answer until they have sent everything, so the rest is taken and thrown away.
fn too_large(rest: BodyDataStream, limit: usize) -> ApiError {
    tokio::spawn(timeout(BODY_TIMEOUT, async {
        // Reading before the refusal is out would tell a client that awaits `100 Continue` to go ahead.
        sleep(Duration::from_millis(50)).await;
        rest.all(async |chunk| chunk.is_ok()).await
    }));
    let most = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
    ApiError(StatusCode::PAYLOAD_TOO_LARGE, format!("what was sent is too large; the limit is {most}"))
}

/// Takes JSON whatever the Content-Type, so that a plain `curl -d` works.
pub async fn read_json<T: DeserializeOwned>(body: Body) -> ApiResult<T> {
    serde_json::from_slice(&read_body(body, MAX_JSON_BYTES).await?).map_err(|error| {
        ApiError(StatusCode::BAD_REQUEST, format!("the body is not the JSON that this call takes: {error}"))
    })
}
