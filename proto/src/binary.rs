//! The binary messages of `GET /ws`: a 32-byte header, then a payload. All little-endian.
//!
//! | Offset | Type | Field |
//! |---|---|---|
//! | 0 | u8 | kind: 1 a segment's last image, 2 a step's image, 3 the true image, 4 events, 5 a segment's measured image |
//! | 1 | u8 | flags: 1 damaged, 2 unvalidated, 4 simulated source, 8 doubtful (kinds 1 and 5) |
//! | 2 | u16 | 0 |
//! | 4 | u16 | width |
//! | 6 | u16 | height |
//! | 8 | u64 | segment; 0 for events |
//! | 16 | u64 | `t_us`: the end of the step, or of the frame of events |
//! | 24 | u32 | step; 0 for the true image and for events |
//! | 28 | u32 | events: the microseconds that the frame spans; otherwise 0 |
//!
//! An image is `width * height` f32 in 0..1, row by row. Events are six bytes for each pixel that
//! fired: x u16, y u16, OFF count u8, ON count u8. The counts stop at 255.

pub const HEADER_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    SegmentImage = 1,
    StepImage = 2,
    Truth = 3,
    Events = 4,
    MeasuredImage = 5,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub damaged: bool,
    pub unvalidated: bool,
    pub simulated: bool,
    pub doubtful: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub flags: Flags,
    pub width: u16,
    pub height: u16,
    pub segment: u64,
    pub t_us: u64,
    pub step: u32,
    pub span_us: u32,
}

/// A pixel that fired during a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pixel {
    pub x: u16,
    pub y: u16,
    pub off: u8,
    pub on: u8,
}

impl Header {
    /// A whole message of one of the image kinds.
    pub fn with_image(&self, image: &[f32]) -> Vec<u8> {
        let mut bytes = self.start(size_of_val(image));
        bytes.extend(image.iter().flat_map(|value| value.to_le_bytes()));
        bytes
    }

    /// A whole message of events.
    pub fn with_pixels(&self, pixels: impl Iterator<Item = Pixel>) -> Vec<u8> {
        let mut bytes = self.start(0);
        for Pixel { x, y, off, on } in pixels {
            let [x0, x1] = x.to_le_bytes();
            let [y0, y1] = y.to_le_bytes();
            bytes.extend_from_slice(&[x0, x1, y0, y1, off, on]);
        }
        bytes
    }

    fn start(&self, payload_bytes: usize) -> Vec<u8> {
        let Flags { damaged, unvalidated, simulated, doubtful } = self.flags;
        let flags = u8::from(damaged)
            | u8::from(unvalidated) << 1
            | u8::from(simulated) << 2
            | u8::from(doubtful) << 3;
        let mut bytes = Vec::with_capacity(HEADER_BYTES + payload_bytes);
        bytes.extend([self.kind as u8, flags, 0, 0]);
        bytes.extend(self.width.to_le_bytes());
        bytes.extend(self.height.to_le_bytes());
        bytes.extend(self.segment.to_le_bytes());
        bytes.extend(self.t_us.to_le_bytes());
        bytes.extend(self.step.to_le_bytes());
        bytes.extend(self.span_us.to_le_bytes());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_lie_at_their_documented_offsets() {
        let header = Header {
            kind: Kind::Events,
            flags: Flags { damaged: true, unvalidated: false, simulated: true, doubtful: true },
            width: 640,
            height: 480,
            segment: 7,
            t_us: 1 << 34,
            step: 9,
            span_us: 258,
        };
        let bytes = header.with_pixels([Pixel { x: 257, y: 2, off: 3, on: 4 }].into_iter());
        assert_eq!(bytes[..8], [4, 13, 0, 0, 0x80, 2, 0xe0, 1]);
        assert_eq!(bytes[8..24], [7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0]);
        assert_eq!(bytes[24..], [9, 0, 0, 0, 2, 1, 0, 0, 1, 1, 2, 0, 3, 4]);
        assert_eq!(header.with_image(&[1.0])[HEADER_BYTES..], [0, 0, 0x80, 0x3f]);
    }
}
