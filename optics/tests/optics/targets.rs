use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use goldeye_optics::{TILE, Target, Targets};
use image::{GrayImage, Luma, Rgba, RgbaImage};
use proptest::prelude::*;

fn digits() -> Vec<Target> {
    Targets::demo()[..12].to_vec()
}

/// The digits as a stack, with each pixel written by `value`.
fn stack<const N: usize>(value: impl Fn(bool) -> [u8; N]) -> Vec<u8> {
    digits().iter().flat_map(Target::to_f32).flat_map(|pixel| value(pixel > 0.0)).collect()
}

fn idx(shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes: Vec<u8> = shape.iter().flat_map(|size| size.to_be_bytes()).collect();
    [&[0, 0, 8, shape.len() as u8], &sizes[..], data].concat()
}

pub fn npy(kind: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn load(bytes: &[u8]) -> Result<Vec<Target>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Targets::load(file.path()).map(|targets| targets.to_vec()).map_err(|error| error.to_string())
}

#[test]
fn the_demo_digits_are_distinct_and_hold_ink() {
    let digits: std::collections::HashSet<Target> = Targets::demo().iter().cloned().collect();
    assert_eq!(digits.len(), 500);
    assert!(digits.iter().all(|digit| (20.0..300.0).contains(&digit.to_f32().iter().sum::<f32>())));
}

#[test]
fn every_way_of_saving_a_stack_gives_the_same_targets() {
    let mut bytes = stack(|lit| [if lit { 128 } else { 127 }]);
    *bytes.iter_mut().find(|value| **value == 128).unwrap() = 255;
    let by_columns: Vec<u8> = (0..bytes.len())
        .map(|index| bytes[index % 12 * TILE * TILE + index / 12 % TILE * TILE + index / 12 / TILE])
        .collect();
    let files = [
        idx(&[12, 28, 28], &bytes),
        gzip(&idx(&[12, 28, 28], &bytes)),
        npy("|u1", "False", "12, 28, 28", &bytes),
        npy("|u1", "True", "12, 28, 28", &by_columns),
        npy("|u1", "False", "12, 784", &bytes),
        npy("|b1", "False", "12, 1, 28, 28", &stack(|lit| [lit.into()])),
        npy("<i8", "False", "12, 28, 28, 1", &stack(|lit| i64::from(lit).to_le_bytes())),
        npy(">u2", "False", "12, 28, 28", &stack(|lit| (u16::from(lit) * 4095).to_be_bytes())),
        npy("<f4", "False", "12, 28, 28", &stack(|lit| if lit { 2.8f32 } else { -0.4 }.to_le_bytes())),
    ];
    for (case, file) in files.iter().enumerate() {
        assert_eq!(load(file), Ok(digits()), "case {case}");
    }
}

#[test]
fn an_image_of_another_shape_is_fitted_and_centred() {
    let wide = npy("|u1", "False", "35, 70", &[9; 35 * 70]);
    assert_eq!(load(&wide), Ok(vec![Target::from_fn(|_, y| (7..21).contains(&y))]));
}

/// Square images, read both as an array and as a folder of pictures.
fn drawn(side: u32, images: &[&dyn Fn(u32, u32) -> u8]) -> Vec<Target> {
    let folder = tempfile::tempdir().unwrap();
    let mut values = vec![];
    for (index, image) in images.iter().enumerate() {
        let picture = GrayImage::from_fn(side, side, |x, y| Luma([image(x, y)]));
        picture.save(folder.path().join(format!("{index}.png"))).unwrap();
        values.extend(picture.into_raw());
    }
    let targets = load(&idx(&[images.len() as u32, side, side], &values)).unwrap();
    assert_eq!(Targets::load(folder.path()).unwrap().to_vec(), targets);
    targets
}

#[test]
fn a_dim_image_and_one_on_a_bright_ground_keep_their_shapes() {
    let digit = &digits()[0];
    let inked =
        |ink: u8, ground: u8| move |x, y| if digit.is_lit(x as usize, y as usize) { ink } else { ground };
    let targets = drawn(28, &[&inked(255, 0), &inked(110, 0), &inked(3, 1), &inked(250, 150), &inked(9, 9)]);
    assert_eq!(targets, [digit, digit, digit, digit, &Target::default()].map(Target::clone));
}

#[test]
fn thin_strokes_stay_one_pixel_wide_and_wide_shapes_do_not_grow() {
    for side in [64, 150, 301] {
        let cell = |pixel: u32| ((2 * pixel + 1) * TILE as u32 / (2 * side)) as usize;
        let column = side * 7 / 8;
        let from_centre = |pixel: u32| f64::from(pixel) + 0.5 - f64::from(side) / 2.0;
        let radius = |x, y| from_centre(x).hypot(from_centre(y)) * TILE as f64 / f64::from(side);
        let disc = |x, y| 255 * u8::from(radius(x, y) < 7.3);
        let line = |x, _| 255 * u8::from(x == column);
        let both = |x, y| disc(x, y) | line(x, y);
        let slanted = |x: u32, y: u32| 90 * u8::from(x == side / 4 + y / 3);
        let dot = |x, y| 255 * u8::from([x, y] == [column, 1]);
        let targets = drawn(side, &[&disc, &line, &both, &slanted, &dot]);

        let area = f64::from(targets[0].area());
        assert!((area / (std::f64::consts::PI * 7.3 * 7.3) - 1.0).abs() < 0.04, "{area} at {side}");
        assert_eq!(targets[1], Target::from_fn(|x, _| x == cell(column)), "{side}");
        assert_eq!(targets[2], Target::from_fn(|x, y| targets[0].is_lit(x, y) || targets[1].is_lit(x, y)));
        let widths = (0..TILE).map(|y| (0..TILE).filter(|&x| targets[3].is_lit(x, y)).count());
        assert!(widths.clone().all(|width| (1..=2).contains(&width)), "{:?}", widths.collect::<Vec<_>>());
        assert_eq!(targets[4], Target::from_fn(|x, y| [x, y] == [cell(column), cell(1)]), "{side}");
    }
}

#[test]
fn a_folder_is_read_in_the_order_of_its_numbers() {
    let folder = tempfile::tempdir().unwrap();
    for (index, digit) in digits().iter().enumerate() {
        let lit = |x: u32, y: u32| 255 * u8::from(digit.is_lit(x as usize / 4, y as usize / 4));
        let grey = GrayImage::from_fn(112, 112, |x, y| Luma([lit(x, y)]));
        let path = |extension| folder.path().join(format!("digit {index}.{extension}"));
        match index % 4 {
            0 => RgbaImage::from_fn(112, 112, |x, y| Rgba([255, 255, 255, lit(x, y)])).save(path("png")),
            1 => grey.save(path("JPG")),
            2 => grey.save(path("bmp")),
            _ => grey.save(path("tif")),
        }
        .unwrap();
    }
    fs::write(folder.path().join("notes.txt"), "not a picture").unwrap();
    fs::write(folder.path().join("._digit 0.png"), "left by macOS").unwrap();
    assert_eq!(Targets::load(folder.path()).unwrap().to_vec(), digits());

    fs::write(folder.path().join("digit 3b.png"), "not a picture").unwrap();
    assert!(Targets::load(folder.path()).unwrap_err().to_string().contains("digit 3b.png"));
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let whole = idx(&[12, 28, 28], &stack(|lit| [lit.into()]));
    let mut wrong_sum = gzip(&whole);
    *wrong_sum.iter_mut().nth_back(5).unwrap() ^= 1;
    let cases = [
        (vec![], "holds no image"),
        (idx(&[0, 28, 28], &[]), "holds no image"),
        (b"segment,target\n".to_vec(), "not an IDX or .npy file"),
        (whole[..500].to_vec(), "shorter than its header says"),
        (whole[..9].to_vec(), "shorter than its header says"),
        (gzip(&whole)[..100].to_vec(), "gzip data is damaged"),
        (wrong_sum, "gzip data is damaged"),
        (idx(&[3], &[7, 2, 1]), "its shape is [3]"),
        (npy("|u1", "False", "28, 28, 3", &[1; 2352]), "its shape is [28, 28, 3]"),
        (idx(&[u32::MAX, 28, 28], &[]), "over the limit"),
        (npy("<f8", "False", "1000000, 28, 28", &[]), "over the limit"),
        (npy("<U1", "False", "1, 28, 28", &[]), "of type <U1"),
        (npy("<f4", "False", "12, 28, 28", &stack(|_| f32::NAN.to_le_bytes())), "not finite"),
        (idx(&[1, 28, 28], &[0; 784]), "are black"),
    ];
    for (file, cause) in cases {
        let message = load(&file).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_image_with_anything_in_it_is_blank(side in 5..90usize, marks in prop::collection::vec((0..8100usize, 1..=255u8), 1..20)) {
        let mut image = vec![0; side * side];
        marks.iter().for_each(|&(at, level)| image[at % (side * side)] = level);
        let file = idx(&[2, side as u32, side as u32], &[image, vec![255; side * side]].concat());
        prop_assert!(load(&file).unwrap()[0].area() > 0);
    }

    #[test]
    fn a_damaged_header_gives_targets_or_a_message(as_npy: bool, place in 0..70usize, byte: u8) {
        let data = stack(|lit| [lit.into()]);
        let mut file = if as_npy { npy("|u1", "False", "12, 28, 28", &data) } else { idx(&[12, 28, 28], &data) };
        file[place] = byte;
        match load(&file) {
            Ok(targets) => prop_assert!(!targets.is_empty()),
            Err(message) => prop_assert!(message.starts_with("cannot read targets from")),
        }
    }
}
