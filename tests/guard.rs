//! Who may call the daemon. Every daemon here listens on loopback only.

use tungstenite::client::IntoClientRequest;

use crate::common::fixtures::Folder;
use crate::common::{Daemon, eventually, fails, goldeye};

const TOKEN: &str = "5b1f-long-random-token";

fn idle(folder: &Folder, settings: &str) -> Daemon {
    Daemon::start(&["--model", "none", "--source", "-", "--config", &folder.write("goldeye.toml", settings)])
}

/// The status of a websocket handshake.
fn handshake(daemon: &Daemon, query: &str, origin: Option<&str>) -> u16 {
    let mut request = format!("ws://{}/ws{query}", daemon.address).into_client_request().unwrap();
    if let Some(origin) = origin {
        request.headers_mut().insert("origin", origin.parse().unwrap());
    }
    match tungstenite::connect(request) {
        Ok((_, response)) => response.status().as_u16(),
        Err(tungstenite::Error::Http(response)) => response.status().as_u16(),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_page_from_elsewhere_can_neither_control_nor_read() {
    let daemon = idle(&Folder::default(), "http.allowed_hosts = ['Bench.example']");
    let own = daemon.url("");
    let port = daemon.address.port();
    for origin in [
        "http://elsewhere.example",
        "null",
        "http://127.0.0.1:1",
        &format!("{own}.example"),
        &format!("{own}0"),
    ] {
        assert!(daemon.call("POST", "/api/reset", &[("origin", origin)], &[]).error(403).contains("Origin"));
        assert_eq!(handshake(&daemon, "", Some(origin)), 403);
    }
    let embedded = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "image")];
    assert_eq!(daemon.call("GET", "/api/image.png", &embedded, &[]).status, 403);
    for name in ["rebound.example", "localhost.example", "127.0.0.1.example"] {
        let (host, origin) = (format!("{name}:{port}"), format!("http://{name}:{port}"));
        for (method, path) in [("POST", "/api/reset"), ("GET", "/"), ("GET", "/ws")] {
            assert!(
                daemon
                    .call(method, path, &[("host", &host), ("origin", &origin)], &[])
                    .error(403)
                    .contains("Host")
            );
        }
    }
    assert_eq!(daemon.status().totals.resets, 0);

    for host in ["localhost:9000", "[::1]:9000", "bench.example"] {
        let headers = [("host", host), ("origin", &format!("https://{host}"))];
        assert_eq!(daemon.call("POST", "/api/reset", &headers, &[]).status, 200);
    }
    assert_eq!(handshake(&daemon, "", Some(&own)), 101);
    let link =
        daemon.call("GET", "/", &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")], &[]);
    assert_eq!((link.status, link.headers["x-frame-options"].as_bytes()), (200, b"DENY".as_slice()));
}

#[test]
fn a_token_guards_everything_but_the_page_and_is_never_logged() {
    let folder = Folder::default();
    folder.write("token", format!("\u{feff}{TOKEN}\r\n"));
    let daemon = idle(&folder, "http.token_file = 'token'");
    let bearer = format!("Bearer {TOKEN}");
    for path in ["/api/status", "/metrics", "/healthz", "/api/openapi.json", "/api/recording"] {
        assert!(daemon.get(path).error(401).contains("Bearer"));
        for wrong in [&bearer[..bearer.len() - 1], &format!("{bearer}x"), "Bearer ", TOKEN] {
            assert_eq!(daemon.call("GET", path, &[("authorization", wrong)], &[]).status, 401);
        }
        let answer = daemon.call("GET", path, &[("authorization", &bearer), ("host", "bench.example")], &[]);
        assert!(answer.status == 200 && !answer.text().contains(TOKEN));
    }
    assert_eq!(daemon.post(&format!("/api/reset?token={TOKEN}")).status, 401);
    assert_eq!(daemon.get("/").status, 200);
    assert_eq!(handshake(&daemon, "?token=wrong", None), 401);
    assert_eq!(handshake(&daemon, &format!("?topics=steps&token={TOKEN}"), None), 101);
    assert_eq!(handshake(&daemon, &format!("?token={TOKEN}"), Some("http://elsewhere.example")), 403);
    assert!(!daemon.stop().1.contains(TOKEN));
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    let config = Folder::default();
    let file = config.write("goldeye.toml", "model.weights = 'none'\nhttp.listen = '0.0.0.0:8640'");
    assert!(fails(goldeye().args(["check-config", &file])).contains("needs a token"));
    assert!(fails(goldeye().args(["check-config", &file]).env("GOLDEYE_TOKEN", "abc")).contains("8 or more"));
    crate::common::succeeds(goldeye().args(["check-config", &file]).env("GOLDEYE_TOKEN", TOKEN));
}

#[test]
fn clients_and_their_messages_are_limited() {
    let daemon = idle(&Folder::default(), "http.max_clients = 2");
    let _first = daemon.socket("");
    let mut second = daemon.socket("");
    assert_eq!(handshake(&daemon, "", None), 503);
    second.0.send("x".repeat(2000).into()).unwrap();
    eventually("the talkative client's place", || (handshake(&daemon, "", None) == 101).then_some(()));
}
