//! Inputs that other event tools have got wrong. Where OpenEB 4.6.2 defines the answer, this is its answer,
//! except that events outside the sensor are dropped.

use goldeye_events::{Defects, Encoding, HotPixelRule, Recipe, Source, Survey};

use crate::support::*;

fn raw(format: &str, words: &str) -> Decoded {
    let header = format!("% format {format};height=480;width=640\n% end\n");
    read(pipe([header.as_bytes(), &hex(words)].concat())).unwrap()
}

fn times(format: &str, words: &str) -> Vec<u64> {
    raw(format, words).items.iter().map(Item::t_us).collect()
}

fn run_evt3(words: &str) -> Log {
    run_blocks(Encoding::Evt3, &one_cell(VGA), &[&hex(words)])
}

#[test]
fn time_does_not_overflow() {
    assert_eq!(times("EVT3", "87FF 6FFF 0014 280A 8800 6000 280B"), [8_388_607, 8_388_608]);
    assert_eq!(times("EVT3", "8FFF 6FFF 0014 280A 8000 6000 280B"), [16_777_215, 16_777_216]);
    assert_eq!(times("EVT2", "8FFFFFFF 1FC05014 80000000 10005014"), [17_179_869_183, 17_179_869_184]);
}

#[test]
fn a_falling_low_word_is_no_carry() {
    assert_eq!(times("EVT3", "8001 6FFF 0014 280A 8002 6000 280B"), [8191, 8192]);
    assert_eq!(times("EVT3", "8B2D 632B 6320 0014 280A"), [11_719_456]);
    assert_eq!(raw("EVT3", "8B2D 632B 6320 0014 280A").defects, Defects::default());
}

#[test]
fn time_is_not_shifted() {
    assert_eq!(
        raw("EVT3", "8623 68F0 01DF 2258 A001").items,
        [event(600, 479, 0, 6_437_104), rise(6_437_104)]
    );
}

#[test]
fn events_before_the_first_time_word_are_dropped_and_counted() {
    let decoded = raw("EVT2", "11405014 83000000 11405014");
    assert_eq!(decoded.items, [event(10, 20, 1, 3_221_225_477)]);
    assert_eq!(decoded.defects, Defects { unplaced_words: 1, ..Defects::default() });
}

#[test]
fn a_jump_of_an_hour_makes_no_bins() {
    let log = run(
        &one_cell(VGA),
        &[rise(0), event(1, 1, 1, 2100), event(1, 1, 1, 3_600_000_000), fall(3_600_000_001)],
    );
    assert_eq!(log.spans(), ["0-2100 x2 clock"]);
    assert_eq!((log.counters.defects.time_jumps, log.counters.trigger_faults.total()), (1, 0));
}

#[test]
fn lost_packets_are_no_wrap_and_damage_the_segment() {
    assert_eq!(times("EVT3", "8001 6F00 0014 280A 6100 280B 8003 6000 280C"), [7936, 4352, 12288]);
    assert_eq!(times("EVT3", "8005 6000 0014 280A 8004 6000 280B"), [20480, 16384]);
    let log = run_evt3("8001 A001 6F00 0014 280A 6100 280B 8003 6000 280C 6300 A000");
    assert_eq!(log.spans(), ["4096-13056 x9 clock"]);
    assert_eq!(log.totals(), [0, 0, 0, 2, 0, 0, 0, 0, 1]);
    assert_eq!(log.counters.defects.time_reversals, 1);
}

#[test]
fn triggers_are_read_with_their_channels() {
    assert_eq!(raw("EVT3", "8001 6005 0014 280A A001").items, [event(10, 20, 1, 4101), rise(4101)]);
    let words = "8001 6005 A001 6069 A000 A601";
    assert_eq!(raw("EVT3", words).items, [rise(4101), fall(4201), edge(6, 1, 4201)]);
    let log = run_evt3(words);
    assert_eq!((log.spans(), log.counters.other_channel_edges), (vec!["4101-4201 x0".into()], 1));
}

#[test]
fn a_repeated_edge_gives_one_segment_and_one_fault() {
    let words = "8001 6005 A001 6007 A001 6069 A000";
    assert_eq!(raw("EVT3", words).items, [rise(4101), rise(4103), fall(4201)]);
    let log = run_evt3(words);
    assert_eq!(log.spans(), ["4101-4201 x0 trigger"]);
    assert_eq!(log.counters.trigger_faults.total(), 1);
}

#[test]
fn a_pulse_across_the_wrap_keeps_its_length() {
    assert_eq!(run_evt3("8FFF 6FF0 A001 8000 6010 A000").spans(), ["16777200-16777232 x0"]);
}

#[test]
fn unknown_and_monitoring_words_are_skipped() {
    let padded = raw("EVT3", "8001 6005 0014 9999 280A 9999 280B");
    assert_eq!(padded.items, [event(10, 20, 1, 4101), event(11, 20, 1, 4101)]);
    assert_eq!(padded.defects.unknown_words, 2);
    assert_eq!(times("EVT3", "8001 6005 0014 E019 F000 F000 8002 6000 280A"), [8192]);
}

#[test]
fn old_headers_are_read() {
    let with = |header: &str, words| pipe([header.as_bytes(), &hex(words)].concat());
    let old = Source::new(with("% system_ID 21\n", "80000001 11405014")).unwrap().into_reader(None).unwrap();
    assert_eq!(old.stated_sensor(), Some(VGA));
    assert_eq!(drain(old).unwrap().items, [event(10, 20, 1, 69)]);
    let error = read(with("% evt 2.0\n% system_ID 99\n", "80000001")).unwrap_err();
    assert!(error.to_string().contains("no sensor size"));
    assert_eq!(
        read(with("% system_ID 40\n", "8025 6005 0014 280A")).unwrap().items,
        [event(10, 20, 1, 151_557)]
    );
}

#[test]
fn a_stray_byte_is_reported() {
    let decoded = raw("EVT2", "80000001 11405014 14");
    assert_eq!((decoded.items.len(), decoded.defects.truncated_bytes), (1, 1));
}

#[test]
fn x_and_y_are_not_exchanged() {
    assert_eq!(raw("EVT2", "80000001 1152C014").items, [event(600, 20, 1, 69)]);
}

#[test]
fn ecf_sections_are_read_in_their_order() {
    let decoded = read(file(include_bytes!("data/ecf_three_events.hdf5"))).unwrap();
    assert_eq!(decoded.items, [event(10, 20, 1, 100), event(11, 20, 1, 100), event(300, 400, 0, 250)]);
}

#[test]
fn events_outside_the_sensor_are_dropped_and_counted() {
    for decoded in [raw("EVT2", "80000001 1155E258"), raw("EVT3", "8001 6005 0014 2ABC")] {
        assert_eq!((decoded.items.len(), decoded.defects.outside_sensor), (0, 1));
    }
}

#[test]
fn a_flip_of_the_whole_screen_loses_nothing() {
    let flip = (0..307_200_u32).map(|i| event((i % 640) as u16, (i / 640) as u16, 1, u64::from(i / 31)));
    let items: Vec<Item> = [rise(0)].into_iter().chain(flip).chain([fall(10_000)]).collect();
    let log = run(&Recipe::whole(VGA), &items);
    assert_eq!((log.spans(), log.totals()), (vec!["0-10000 x1".into()], vec![307_200]));
}

#[test]
fn a_hot_pixel_is_counted_in_full_and_can_be_masked() {
    let hot = (0..10_000).map(|i| event(7, 9, 1, i * 100));
    let items: Vec<Item> =
        [rise(0), event(8, 9, 0, 0)].into_iter().chain(hot).chain([fall(1_000_000)]).collect();
    let mut recipe = Recipe { bin_us: 1_000_000, ..one_cell(VGA) };
    let mut surveyed = pipeline(Encoding::Evt2, &recipe);
    let mut log = Log::default();
    surveyed.replace_survey(Some(Survey::new(VGA, 1000, 1)));
    surveyed.feed(&evt2(&items), &mut log);
    assert_eq!(log.bins().collect::<Vec<_>>(), [(1_000_000, &[1, 10_000][..])]);

    let found = HotPixelRule::default().find(VGA, surveyed.replace_survey(None).unwrap().counts(), 1_000_000);
    recipe.filters.hot_pixels = found.iter().map(|pixel| [pixel.x, pixel.y]).collect();
    assert_eq!((&recipe.filters.hot_pixels[..], found[0].rate_hz), (&[[7, 9]][..], 10_000.0));
    assert_eq!(run(&recipe, &items).totals(), [1]);
}

#[test]
fn bins_neither_drift_nor_vanish() {
    let at = |t_us| event(1, 1, 1, t_us);
    assert_eq!(
        run(&one_cell(VGA), &[rise(0), at(0), at(999), at(1000), at(3500), fall(4000)]).totals(),
        [2, 1, 0, 1]
    );
    assert_eq!(run(&one_cell(VGA), &[rise(0), at(5), fall(1000)]).totals(), [1]);
    assert_eq!(run(&one_cell(VGA), &[rise(0), fall(3000)]).totals(), [0, 0, 0]);
}
