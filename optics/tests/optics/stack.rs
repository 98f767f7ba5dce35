use std::fs::{self, File};
use std::path::Path;

use goldeye_optics::stack::Stack;
use image::{GrayImage, ImageBuffer, Luma};
use tiff::encoder::{TiffEncoder, colortype};

use crate::targets::npy;

const COUNT: usize = 11;

/// Of images 5 high and 6 wide.
fn level(image: usize, pixel: usize) -> u8 {
    (image * 20 + pixel) as u8
}

fn read(path: &Path) -> Result<Vec<Vec<f32>>, String> {
    let stack = Stack::open(path).map_err(|error| error.to_string())?;
    assert_eq!(stack.size(), [5, 6]);
    (0..stack.count()).map(|index| stack.read(index).map_err(|error| error.to_string())).collect()
}

#[test]
fn every_way_of_saving_images_gives_the_same_stack() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mut pages = TiffEncoder::new(File::create(at("pages.tif")).unwrap()).unwrap();
    fs::create_dir(at("mixed")).unwrap();
    for image in 0..COUNT {
        let shallow: Vec<u8> = (0..30).map(|pixel| level(image, pixel)).collect();
        let deep: Vec<u16> = shallow.iter().map(|&level| 257 * u16::from(level)).collect();
        pages.write_image::<colortype::Gray16>(6, 5, &deep).unwrap();
        let path = at(&format!("mixed/{image}.{}", ["png", "tif", "BMP", "png", "tiff"][image % 5]));
        match image % 5 {
            0..3 => GrayImage::from_raw(6, 5, shallow).unwrap().save(path).unwrap(),
            _ => ImageBuffer::<Luma<u16>, _>::from_raw(6, 5, deep).unwrap().save(path).unwrap(),
        }
    }
    let by_rows = (0..COUNT * 30).flat_map(|at| f64::from(level(at / 30, at % 30)).to_be_bytes());
    let by_columns = (0..COUNT * 30).map(|at| level(at % COUNT, at / COUNT % 5 * 6 + at / COUNT / 5));
    fs::write(at("rows.npy"), npy(">f8", "False", "11, 5, 6, 1", &by_rows.collect::<Vec<_>>())).unwrap();
    fs::write(at("columns.npy"), npy("|u1", "True", "11, 5, 6", &by_columns.collect::<Vec<_>>())).unwrap();

    let expected: Vec<f32> = (0..COUNT * 30).map(|at| level(at / 30, at % 30).into()).collect();
    for (name, scale) in [("mixed", 255.0), ("pages.tif", 255.0), ("rows.npy", 1.0), ("columns.npy", 1.0)] {
        let levels: Vec<f32> =
            read(&at(name)).unwrap().concat().iter().map(|v| (v * scale).round()).collect();
        assert_eq!(levels, expected, "{name}");
    }
}

#[test]
fn a_faulty_image_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    assert!(read(folder.path()).unwrap_err().contains("holds no image"));
    GrayImage::new(6, 5).save(at("a.png")).unwrap();
    GrayImage::new(5, 6).save(at("b.png")).unwrap();
    let message = read(folder.path()).unwrap_err();
    assert!(message.contains("b.png: it is 5x6 pixels") && message.contains("a.png is 6x5"), "{message}");

    let values: Vec<u8> =
        (0..60).flat_map(|at| if at == 40 { f32::NAN } else { 0.0 }.to_le_bytes()).collect();
    for (bytes, words) in [
        (npy("<f4", "False", "2, 5, 6", &values), "image 1 of"),
        (npy("<f4", "False", "3, 5, 6", &values), "shorter than its header"),
        (npy("<c8", "False", "1, 5, 6", &values), "of type <c8"),
        (b"1,2,3".to_vec(), "not a picture, or an .npy"),
    ] {
        fs::write(at("stack.npy"), bytes).unwrap();
        assert!(read(&at("stack.npy")).unwrap_err().contains(words), "{words}");
    }
}

#[test]
fn matlab_and_idx_files_and_folders_of_arrays_give_the_same_stack() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let levels: Vec<u8> = (0..COUNT * 30).map(|at| level(at / 30, at % 30)).collect();
    let expected: Vec<f32> = levels.iter().map(|&level| level.into()).collect();
    fs::write(at("idx"), [[0x803, 11, 5, 6].map(u32::to_be_bytes).concat(), levels.clone()].concat())
        .unwrap();
    fs::create_dir(at("each")).unwrap();
    for (number, image) in levels.chunks(30).enumerate() {
        fs::write(at(&format!("each/{number}.npy")), npy("|u1", "False", "5, 6", image)).unwrap();
    }
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/optics/data");
    let matlab = ["plain.mat", "packed.mat:frames", "hdf5.mat"].map(|name| data.join(name));
    for path in matlab.into_iter().chain([at("idx"), at("each")]) {
        assert_eq!(read(&path).map(|images| images.concat()), Ok(expected.clone()), "{path:?}");
    }
    assert_eq!(read(&data.join("packed.mat:first")).unwrap().concat(), expected[..30]);
    assert!(read(&data.join("packed.mat")).unwrap_err().contains(r#"["frames", "first"]"#));
    fs::copy(data.join("plain.mat"), at("each/11.mat")).unwrap();
    assert!(read(&at("each")).unwrap_err().contains("11.mat: it holds 11 images"));

    // No damage may end in a panic.
    for name in ["plain.mat", "packed.mat"] {
        let bytes = fs::read(data.join(name)).unwrap();
        for place in 120..bytes.len().min(320) {
            let mut damaged = bytes.clone();
            damaged[place] ^= 0x5A;
            fs::write(at("damaged.mat"), damaged).unwrap();
            let _ = Stack::open(&at("damaged.mat")).map(|stack| stack.read(stack.count() - 1));
        }
        fs::write(at("cut.mat"), &bytes[..bytes.len() - 20]).unwrap();
        assert!(read(&at("cut.mat")).unwrap_err().contains("shorter"));
    }
}
