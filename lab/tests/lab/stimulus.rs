use goldeye_events::{Affine, Size};
use goldeye_lab::packing;
use goldeye_lab::stimulus::{Device, Pattern, Screen};
use goldeye_optics::{Targets, Walk};

const WALK: Walk = Walk { range_mm: 10.0, min_jump_mm: 1.0, max_jump_mm: 6.0, smoothness: 0.0 };

fn screen(device: Device) -> Screen {
    let height = if device == Device::Dlp4500 { 512 } else { 256 };
    Screen { device, size: Size { width: 341, height }, field_mm: 64.0, tile_pixels: 112 }
}

#[test]
fn a_picture_shows_its_target_where_the_label_says_and_as_brightly() {
    let target = Targets::demo()[3].clone();
    for (device, pattern) in [Device::Dmd, Device::Eink, Device::Dlpc900, Device::Dlp4500]
        .into_iter()
        .flat_map(|device| [Pattern::Move, Pattern::Fade, Pattern::Grid].map(|pattern| (device, pattern)))
    {
        let screen = screen(device);
        for frame in pattern.frames(&screen, &WALK, 6, 1, 2) {
            let light = screen.light(&screen.draw(&target, &[frame]), &Affine::IDENTITY).unwrap();
            let lit_mm2: f64 = light.iter().map(|patch| patch.lit_mm2).sum();
            assert!((lit_mm2 / f64::from(target.area()) - frame.level).abs() < 0.02, "{device:?} {frame:?}");
            for axis in (0..2).filter(|_| frame.level > 0.99) {
                let mm = light.iter().map(|patch| patch.mm[axis] * patch.lit_mm2).sum::<f64>() / lit_mm2;
                let expected =
                    64.0 * (screen.label(&frame)[axis] - 0.5) + target.centre().unwrap()[axis] - 14.0;
                assert!((mm - expected).abs() < 1e-6, "{device:?} {frame:?}: {mm} against {expected}");
            }
        }
    }
}

#[test]
fn packed_counts_come_back_whole_or_pooled() {
    let [fine, coarse] = [(4, 2), (2, 1)].map(|(width, height)| Size { width, height });
    for scale in [1.0, 1000.0] {
        let (counts, mut bytes): (Vec<f32>, _) =
            ((0..16_u8).map(|count| scale * f32::from(count)).collect(), vec![]);
        packing::pack(&counts, &mut bytes);
        assert_eq!(packing::unpack(&bytes, 1, fine, fine).unwrap(), counts);
        assert_eq!(
            packing::unpack(&bytes, 1, fine, coarse).unwrap(),
            [20.0, 24.0, 36.0, 40.0].map(|sum| scale * sum)
        );
        assert_eq!(packing::unpack(&bytes, 3, fine, fine), None);
    }
}
