//! `GET /metrics`: the status and the timing histograms, for Prometheus.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use goldeye_proto::{SourceState, Status};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::app::App;

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "OpenMetrics text", body = String, content_type = "text/plain"),
))]
pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let mut registry = registry_of(&app.live.status());
    let [latency, step] = app.live.histograms();
    registry.register("latency_seconds", "From a bin's last byte to its message", latency);
    registry.register("step_seconds", "The network's time for a step", step);
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a string cannot fail");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

fn registry_of(status: &Status) -> Registry {
    let Status { totals, losses, rates, .. } = status;
    let mut registry = Registry::with_prefix("goldeye");
    for (name, help, value) in [
        ("events", "Events decoded", totals.events),
        ("source_bytes", "Bytes from the source", totals.bytes),
        ("trigger_edges", "Trigger edges", totals.edges),
        ("steps", "Steps of the network", totals.steps),
        ("segments", "Trigger segments that closed", totals.segments),
        ("drifted_segments", "Segments unlike the model's training data", totals.drifted_segments),
        ("doubtful_segments", "Segments whose image the light does not bear out", totals.doubtful_segments),
        ("swaps", "Swaps and rollbacks of the weights", totals.swaps),
        ("resets", "Resets on request", totals.resets),
        ("shed_events", "Events dropped because the ring was full", losses.shed_events),
        ("lost_segments", "Segments whose events were lost before they arrived", losses.lost_segments),
        ("camera_dropped_events", "Events dropped by event rate control", losses.camera_dropped_events),
        ("shed_bytes", "Bytes dropped because the ring was full", losses.shed_bytes),
        ("skipped_steps", "Steps left out because the network was too slow", losses.skipped_steps),
        ("damaged_segments", "Segments marked damaged", losses.damaged_segments),
        ("trigger_faults", "Edges that did not alternate, or that bounced", losses.trigger_faults),
        ("clock_faults", "Times that the sensor's clock ran backwards or jumped", losses.clock_faults),
        ("dropped_results", "Segments missing from the result log", losses.dropped_results),
        ("client_missed_steps", "Steps dropped for slow clients", losses.client_missed_steps),
        ("disconnects", "Times that the camera was lost", losses.disconnects),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    for (name, help, value) in [
        ("events_per_second", "Events decoded in the last second", rates.events_per_s),
        ("steps_per_second", "Steps in the last second", rates.steps_per_s),
        ("load_ratio", "The share of the time that the inference thread is busy", rates.load),
        ("lag_seconds", "How long the latest bytes waited to be decoded", status.lag_ms / 1e3),
        ("step_energy_joules", "The estimated energy of a step", status.activity.energy_j),
        ("clients", "Open websockets", status.clients as f64),
        (
            "source_running",
            "Whether the source is running",
            (status.source.state == SourceState::Running).into(),
        ),
        ("source_simulated", "Whether the source is simulated", status.source.simulated.into()),
        ("unvalidated", "Whether simulated weights run on real data", status.unvalidated.into()),
        (
            "drifted",
            "Whether the medium or camera is unlike the model's training data",
            status.drifted.into(),
        ),
        ("doubtful", "Whether the latest image is doubtful", status.doubtful.into()),
        ("recording", "Whether a recording is being made", status.recording.on.into()),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    if let Some(score) = status.drift {
        let help = "The latest drift score, whose alarm level is 1";
        registry.register("drift_score", help, ConstGauge::new(f64::from(score)));
    }
    if let Some(iou) = status.expected_iou {
        registry.register("expected_iou", "That of the latest image", ConstGauge::new(f64::from(iou)));
    }
    if let Some(model) = &status.model {
        let labels = [("id", &model.id), ("network", &model.network), ("engine", &model.engine)];
        registry.register(
            "model",
            "The running weights",
            Info::new(labels.map(|(k, v)| (k, v.clone())).to_vec()),
        );
    }
    registry
}
