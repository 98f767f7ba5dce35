//! Who may call: a foreign web page never, and beyond loopback only whoever has the token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::error::{ApiError, ApiResult};
use crate::config::Token;

pub struct Guard {
    pub token: Option<Token>,
    /// Names besides loopback by which browsers may reach the daemon, as through a proxy.
    pub allowed_hosts: Vec<String>,
}

impl Guard {
    fn is_listed(&self, authority: &Authority) -> bool {
        self.allowed_hosts.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
    }

    fn check_site(&self, headers: &HeaderMap) -> ApiResult<()> {
        let forbidden = |why: &str| Err(ApiError(StatusCode::FORBIDDEN, why.into()));
        let Some(host) = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()) else {
            return forbidden("the request has no valid Host header");
        };
        // A page that points its own name at this machine (DNS rebinding) passes the Origin check,
        // so the name must be ours. With a token any name will do, since that page has no token.
        if self.token.is_none() && !is_loopback(host.host()) && !self.is_listed(&host) {
            return forbidden(
                "this Host is not allowed; use localhost, or add the name to http.allowed_hosts",
            );
        }
        let is_own = |origin: &HeaderValue| {
            let origin = origin.to_str().unwrap_or_default();
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            let authority = authority.and_then(|text| text.parse::<Authority>().ok());
            authority.is_some_and(|authority| authority == host)
        };
        // Images and scripts are fetched with no Origin. Only following a link may cross sites.
        let is = |name: &str, value: &str| headers.get(name).is_some_and(|header| header == value);
        let embedded = (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site"))
            && !is("sec-fetch-dest", "document");
        if embedded || !headers.get_all(ORIGIN).iter().all(is_own) {
            return forbidden(
                "pages from another Origin may not call goldeye; use its own dashboard, or curl",
            );
        }
        Ok(())
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// Checks Host and Origin, and forbids browsers to embed or reinterpret the answer.
pub async fn same_site(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in [
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Deserialize)]
struct TokenQuery {
    token: String,
}

/// Checks the token, if there is one. A browser's websocket can carry it only in the query.
pub async fn token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let admitted = guard.token.as_ref().is_none_or(|token| {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|value| value.split_once(' '));
        bearer.is_some_and(|(scheme, given)| scheme.eq_ignore_ascii_case("bearer") && token.matches(given))
            || request.uri().path() == "/ws"
                && Query::<TokenQuery>::try_from_uri(request.uri())
                    .is_ok_and(|given| token.matches(&given.token))
    });
    if admitted {
        return next.run(request).await;
    }
    let why = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`";
    ([(WWW_AUTHENTICATE, "Bearer")], ApiError(StatusCode::UNAUTHORIZED, why.into())).into_response()
}
