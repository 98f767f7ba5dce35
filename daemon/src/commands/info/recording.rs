//! What `info` says of a recording: what it holds, and what is wrong with it.

use std::collections::BTreeMap;

use anyhow::Result;
use goldeye_events::{ChannelSummary, Defects, Format, Showing, Summary, TriggerRule};
use goldeye_lab::recording::Recording;
use goldeye_lab::wall_clock::{ClockLog, WallTime};
use serde::Serialize;

use super::{Description, Sections};
use crate::recording_args::{self, RecordingArgs};

#[derive(Serialize)]
struct Report<'a> {
    format: &'static str,
    width: Option<u16>,
    height: Option<u16>,
    simulated: bool,
    cd_count: u64,
    on_count: u64,
    sum_x: u64,
    sum_y: u64,
    sum_t: u128,
    first_t: Option<u64>,
    last_t: Option<u64>,
    first_unix_time_s: Option<f64>,
    first_unix_time_error_s: Option<f64>,
    trigger_count: u64,
    trigger_value1_count: u64,
    trigger_sum_t: u128,
    first_triggers_t_id_value: Vec<[u64; 3]>,
    trigger_channels: Vec<Channel>,
    trigger_file: Option<String>,
    trigger_pattern: Option<String>,
    defects: AllDefects,
    header: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
struct Channel {
    id: usize,
    rising: u64,
    falling: u64,
    pulses: u64,
    shortest_pulse_us: Option<u64>,
    longest_pulse_us: Option<u64>,
}

#[derive(Serialize)]
struct AllDefects {
    #[serde(flatten)]
    stream: Defects,
    repeated_edges: u64,
}

pub fn describe(args: &RecordingArgs) -> Result<Description> {
    let mut recording = args.open()?;
    let clock = ClockLog::beside(&args.path)?;
    let mut summary = Summary::default();
    let defects = recording_args::decode(&mut recording, &mut summary, |_| Ok(()))?;
    let start = clock.and_then(|clock| clock.wall_time(summary.first_us?));
    let report = report(&recording, args, &summary, defects, start);
    Ok(Description { json: serde_json::to_string_pretty(&report)?, sections: sections(&report, &summary) })
}

fn report<'a>(
    recording: &'a Recording,
    args: &RecordingArgs,
    summary: &Summary,
    defects: Defects,
    start: Option<WallTime>,
) -> Report<'a> {
    let sensor = recording.stated_sensor().or(args.sensor);
    let channel = |(id, channel): (usize, &ChannelSummary)| {
        let ChannelSummary { rising, falling, pulses, shortest_pulse_us, longest_pulse_us, .. } = *channel;
        (rising + falling > 0).then_some(Channel {
            id,
            rising,
            falling,
            pulses,
            shortest_pulse_us,
            longest_pulse_us,
        })
    };
    // For the other formats, these lines describe the EVT2 that they are turned into.
    let is_own = |key: &str| {
        matches!(recording.format(), Format::Raw(_))
            || !["evt", "format", "geometry", "epoch_us", "time_words"].contains(&key)
    };
    // A list of times alone has only rising edges.
    let may_miss_edges =
        |channel: &ChannelSummary| channel.falling > 0 || !recording.header().has_only_rising_edges();
    let fields = recording.header().fields().iter().map(|(key, value)| (key.as_str(), value.as_str()));
    Report {
        format: recording.format().name(),
        width: sensor.map(|sensor| sensor.width),
        height: sensor.map(|sensor| sensor.height),
        simulated: recording.header().simulated(),
        cd_count: summary.events,
        on_count: summary.on_events,
        sum_x: summary.sum_x,
        sum_y: summary.sum_y,
        sum_t: summary.sum_t_us,
        first_t: summary.first_us,
        last_t: summary.last_us,
        first_unix_time_s: start.map(|start| start.unix_time_s),
        first_unix_time_error_s: start.map(|start| start.error_s),
        trigger_count: summary.triggers(),
        trigger_value1_count: summary.channels.iter().map(|channel| channel.rising).sum(),
        trigger_sum_t: summary.trigger_sum_t_us,
        first_triggers_t_id_value: (summary.first_triggers.iter())
            .map(|trigger| [trigger.t_us, trigger.channel.into(), trigger.rising.into()])
            .collect(),
        trigger_channels: summary.channels.iter().enumerate().filter_map(channel).collect(),
        trigger_file: recording.trigger_file().map(|path| path.display().to_string()),
        trigger_pattern: (recording.stream().rhythm)
            .and_then(|rhythm| {
                rhythm.calls_for(TriggerRule::default(), Showing { frames: 0, frame_us: 0, delay_us: 0 })
            })
            .map(|rule| rule.explain(TriggerRule::default())),
        defects: AllDefects {
            stream: defects,
            repeated_edges: summary
                .channels
                .iter()
                .filter(|channel| may_miss_edges(channel))
                .map(|channel| channel.repeated)
                .sum(),
        },
        header: fields.filter(|(key, _)| is_own(key)).collect(),
    }
}

fn sections(report: &Report<'_>, summary: &Summary) -> Sections {
    let sensor = match (report.width.zip(report.height), summary.extent) {
        (Some((width, height)), _) => format!("{width}x{height}"),
        (None, Some(extent)) => format!("not stated; the events fit {extent}"),
        (None, None) => "not stated".into(),
    };
    let off_count = report.cd_count - report.on_count;
    let mut sections = vec![
        ("Format", vec![format!("{}{}", report.format, if report.simulated { ", simulated" } else { "" })]),
        ("Sensor", vec![sensor]),
        ("Events", vec![format!("{} ({} ON, {off_count} OFF)", report.cd_count, report.on_count)]),
    ];
    if let Some((first_us, last_us)) = report.first_t.zip(report.last_t) {
        let mut span = format!("{first_us} to {last_us} us");
        if last_us > first_us {
            let seconds = (last_us - first_us) as f64 / 1e6;
            span += &format!(" ({seconds:.3} s, {:.0} events/s)", report.cd_count as f64 / seconds);
        }
        let start = report.first_unix_time_s.zip(report.first_unix_time_error_s);
        let start = start
            .map(|(time_s, error_s)| format!("from Unix time {time_s:.6} s, within {:.1} ms", 1e3 * error_s));
        sections.push(("Time", [span].into_iter().chain(start).collect()));
    }
    let mut triggers: Vec<String> = report.trigger_channels.iter().map(channel_text).collect();
    if triggers.is_empty() {
        triggers.push("none; without edges, run it with --segments free, or with --segments marker if markers were shown".into());
    }
    triggers.extend(report.trigger_file.iter().map(|path| format!("from {path}")));
    triggers.extend(report.trigger_pattern.clone());
    sections.push(("Triggers", triggers));
    let mut defects = report.defects.stream.describe();
    if let count @ 1.. = report.defects.repeated_edges {
        defects.push(format!("edges in the same direction as the one before, so one was missed: {count}"));
    }
    sections.push(("Defects", if defects.is_empty() { vec!["none".into()] } else { defects }));
    sections.push(("Header", report.header.iter().map(|(key, value)| format!("{key} {value}")).collect()));
    sections
}

fn channel_text(channel: &Channel) -> String {
    let Channel { id, rising, falling, pulses, .. } = channel;
    let lengths = match channel.shortest_pulse_us.zip(channel.longest_pulse_us) {
        Some((shortest, longest)) if shortest == longest => format!("; {pulses} pulses of {shortest} us"),
        Some((shortest, longest)) => format!("; {pulses} pulses of {shortest} to {longest} us"),
        None => String::new(),
    };
    format!("channel {id}: {rising} rising and {falling} falling edges{lengths}")
}
