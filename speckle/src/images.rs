//! Frames and their objects on disk: where they are, and which belongs to which.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use goldeye_lab::{Result, refuse, require};
use goldeye_optics::stack::Stack;
use goldeye_train::TrainError;

use crate::description::{self, Note};

/// How many unpaired files a message lists.
const LISTED: usize = 5;

/// One set of frames.
struct Part {
    frames: Stack,
    /// With the index of each frame's object.
    objects: Option<(Stack, Vec<usize>)>,
    is_simulated: bool,
    /// What a simulation says of each frame.
    notes: Option<Vec<Note>>,
}

/// Sets of frames end to end. All frames are of one size, and so are all objects.
pub struct Images {
    parts: Vec<Part>,
}

/// `1024x768`, from `[height, width]`.
pub fn size_text([height, width]: [usize; 2]) -> String {
    format!("{width}x{height}")
}

/// The one stack in `folder` that has this name.
fn find(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let names = ["", ".npy", ".tif", ".tiff", ".mat", ".idx"]
        .map(|extension| folder.join(format!("{name}{extension}")));
    let mut found = names.into_iter().filter(|path| path.exists());
    match (found.next(), found.next()) {
        (Some(one), Some(other)) => {
            refuse!(
                Mismatch,
                "there are both {} and {}; choose with --{name}",
                one.display(),
                other.display()
            )
        }
        (one, _) => Ok(one),
    }
}

impl Images {
    /// Each of `sets` is a stack of frames, or a folder with `speckles` and perhaps `objects` in it. `objects` names
    /// those of each set, or is empty. With `numbered_from`, the file of that number shows the first object, and so on.
    pub fn open(sets: &[PathBuf], objects: &[PathBuf], numbered_from: Option<usize>) -> Result<Self> {
        require!(Options, !sets.is_empty(), "name some frames");
        require!(
            Options,
            objects.is_empty() || objects.len() == sets.len(),
            "there are {} sets of frames and {} of objects; give --objects once for each",
            sets.len(),
            objects.len()
        );
        let part = |(index, set): (usize, &PathBuf)| {
            let frames = Stack::open(&find(set, "speckles")?.unwrap_or(set.clone()))?;
            let path =
                objects.get(index).map_or_else(|| find(set, "objects"), |path| Ok(Some(path.clone())))?;
            let stack = path.as_deref().map(Stack::open).transpose()?;
            let partners = |objects: &Stack| match numbered_from {
                Some(first) => partners_by_number(&frames, objects, first),
                None => partners(&frames, objects),
            };
            let objects =
                stack.map(|stack| partners(&stack).map(|partners| (stack, partners))).transpose()?;
            let is_simulated = description::path_beside(frames.path()).is_some();
            let notes = if is_simulated { Note::of_each(frames.path(), frames.count())? } else { None };
            Ok(Part { frames, objects, is_simulated, notes })
        };
        let parts = sets.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
        let objects = || parts.iter().filter_map(|part| part.objects.as_ref().map(|(stack, _)| stack));
        if let Some(bare) = parts.iter().find(|part| part.objects.is_none()).filter(|_| objects().count() > 0)
        {
            refuse!(Mismatch, "{} has no objects, and the other frames have", bare.frames.path().display());
        }
        same_size(parts.iter().map(|part| &part.frames))?;
        same_size(objects())?;
        Ok(Images { parts })
    }
}

fn same_size<'a>(mut stacks: impl Iterator<Item = &'a Stack>) -> Result<()> {
    let Some(first) = stacks.next() else { return Ok(()) };
    let Some(other) = stacks.find(|other| other.size() != first.size()) else { return Ok(()) };
    let [found, expected] = [other, first].map(|stack| size_text(stack.size()));
    refuse!(
        Mismatch,
        "{} is {found} pixels, and {} is {expected}; all must be of one size",
        other.name(0),
        first.name(0)
    )
}

/// What a file's name is known by, from the strictest rule on: itself, its numbers, or its last number.
fn keys(path: &Path) -> [String; 3] {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let runs = stem.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
    let numbers: Vec<String> = runs.map(|run| format!("0{}", run.trim_start_matches('0'))).collect();
    match numbers.last() {
        Some(last) => [stem.clone(), numbers.join(" "), last.clone()],
        None => [stem.clone(), stem.clone(), stem],
    }
}

/// The index of each file by its key under a rule.
fn index(files: &[PathBuf], rule: usize) -> Result<HashMap<String, usize>> {
    let mut places = HashMap::new();
    for (place, file) in files.iter().enumerate() {
        if let Some(other) = places.insert(keys(file)[rule].clone(), place) {
            refuse!(
                Mismatch,
                "{} and {} would have the same partner; remove one",
                files[other].display(),
                file.display()
            );
        }
    }
    Ok(places)
}

/// The index of each frame's object.
fn partners(frames: &Stack, objects: &Stack) -> Result<Vec<usize>> {
    if let Some((frames, objects)) = frames.files().zip(objects.files()) {
        return partners_by_name([frames, objects]);
    }
    let count = frames.count().min(objects.count());
    let longer = if frames.count() > count { frames } else { objects };
    require!(
        Mismatch,
        longer.count() == count,
        "{} has {} frames and {} has {} objects, so {} has no partner{}",
        frames.path().display(),
        frames.count(),
        objects.path().display(),
        objects.count(),
        longer.name(count),
        if frames.files().is_some() {
            "; if the frames' numbers count the objects, pass --numbered-from"
        } else {
            ""
        }
    );
    Ok((0..count).collect())
}

fn partners_by_number(frames: &Stack, objects: &Stack, first: usize) -> Result<Vec<usize>> {
    let Some(files) = frames.files() else {
        refuse!(
            Options,
            "{} is not a folder of numbered frames; leave out --numbered-from",
            frames.path().display()
        )
    };
    let partner = |file: &PathBuf| match keys(file)[2]
        .parse::<usize>()
        .ok()
        .and_then(|number| number.checked_sub(first))
    {
        Some(index) if index < objects.count() => Ok(index),
        _ => refuse!(
            Mismatch,
            "{} has no object: those of {} go with the numbers {first} to {}",
            file.display(),
            objects.path().display(),
            first.saturating_add(objects.count() - 1)
        ),
    };
    files.iter().map(partner).collect()
}

/// Takes the rule that leaves the fewest files unpaired, and fails unless that is none.
fn partners_by_name(files: [&[PathBuf]; 2]) -> Result<Vec<usize>> {
    let under = |rule| -> Result<_> { Ok([index(files[0], rule)?, index(files[1], rule)?]) };
    let unpaired = |sides: &[HashMap<String, usize>; 2]| {
        let of = |side: usize| {
            sides[side]
                .iter()
                .filter(move |(key, _)| !sides[1 - side].contains_key(*key))
                .map(move |(_, &place)| (side, place))
        };
        of(0).chain(of(1)).collect::<Vec<_>>()
    };
    let rules = [under(0)?].into_iter().chain([under(1), under(2)].into_iter().flatten());
    let sides = rules.min_by_key(|sides| unpaired(sides).len()).expect("the strictest is there");
    let mut lone = unpaired(&sides);
    lone.sort_unstable();
    if !lone.is_empty() {
        let line = |&(side, place): &(usize, usize)| {
            format!("{} has no {}", files[side][place].display(), ["object", "frame"][side])
        };
        let mut lines: Vec<String> = lone.iter().take(LISTED).map(line).collect();
        lines.extend((lone.len() > LISTED).then(|| format!("and {} more are unpaired", lone.len() - LISTED)));
        refuse!(
            Mismatch,
            "{}; a frame and its object need the same name or the same number",
            lines.join(", ")
        );
    }
    let mut partners = vec![0; files[0].len()];
    sides[0].iter().for_each(|(key, &frame)| partners[frame] = sides[1][key]);
    Ok(partners)
}

impl Images {
    pub fn count(&self) -> usize {
        self.parts.iter().map(|part| part.frames.count()).sum()
    }

    pub fn frame_size(&self) -> [usize; 2] {
        self.parts[0].frames.size()
    }

    /// None if there are no objects.
    pub fn object_size(&self) -> Option<[usize; 2]> {
        self.parts[0].objects.as_ref().map(|(stack, _)| stack.size())
    }

    pub fn are_simulated(&self) -> bool {
        self.parts.iter().all(|part| part.is_simulated)
    }

    /// The diffuser's shift for a frame, where a simulation has noted it.
    pub fn shift_um(&self, index: usize) -> Option<f64> {
        let (part, index) = self.locate(index);
        Some(part.notes.as_ref()?[index].shift_um)
    }

    /// The frame of whose object this frame's is a copy, where a simulation has noted it; else this frame.
    pub fn original(&self, index: usize) -> usize {
        let (part, within) = self.locate(index);
        part.notes.as_ref().map_or(index, |notes| index - within + notes[within].original)
    }

    fn locate(&self, mut index: usize) -> (&Part, usize) {
        for part in &self.parts {
            match index.checked_sub(part.frames.count()) {
                Some(rest) => index = rest,
                None => return (part, index),
            }
        }
        unreachable!("an index is below the count")
    }

    pub fn name(&self, index: usize) -> String {
        let (part, index) = self.locate(index);
        part.frames.name(index)
    }

    pub fn frame(&self, index: usize) -> Result<Vec<f32>, TrainError> {
        let (part, index) = self.locate(index);
        part.frames.read(index).map_err(|error| TrainError::Data(error.to_string()))
    }

    /// Empty if there are no objects.
    pub fn object(&self, index: usize) -> Result<Vec<f32>, TrainError> {
        let (part, index) = self.locate(index);
        let Some((objects, partners)) = &part.objects else { return Ok(vec![]) };
        objects.read(partners[index]).map_err(|error| TrainError::Data(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paired(frames: &str, objects: &str) -> Result<Vec<usize>, String> {
        let [frames, objects] =
            [frames, objects].map(|names| names.split(' ').map(PathBuf::from).collect::<Vec<_>>());
        partners_by_name([&frames, &objects]).map_err(|error| error.to_string())
    }

    #[test]
    fn files_pair_by_name_or_number_and_never_by_order() {
        assert_eq!(paired("cat.png dog.png", "DOG.bmp cat.tif"), Ok(vec![1, 0]));
        assert_eq!(paired("s_1_2.png s_2_2.png", "o_02_2.png o_01_2.png"), Ok(vec![1, 0]));
        assert_eq!(paired("z10_000.png z10_001.png", "digit1.png digit0.png"), Ok(vec![1, 0]));
        let message = paired("s1.png s2.png s3.png", "o1.png o3.png o4.png").unwrap_err();
        assert!(message.starts_with("s2.png has no object, o4.png has no frame;"), "{message}");
        assert!(paired("1.png 1.tif", "1.png").unwrap_err().starts_with("1.png and 1.tif"));
        assert!(paired("a.png", "b.png").unwrap_err().starts_with("a.png has no object"));
    }
}
