use std::fmt;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, LazyLock, OnceLock};

use super::{Frame, Monitor, StackGap};

/// Random for each process, so that a JVM cannot craft two stacks with one fingerprint.
static FINGERPRINT_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Java frames, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    pub frames: Frames,
    /// Why the frames stop short of the thread's entry point, if they do.
    pub gap: Option<StackGap>,
}

impl Stack {
    /// A stack of which no frame is known.
    pub fn missing(gap: StackGap) -> Self {
        Self {
            frames: Frames::default(),
            gap: Some(gap),
        }
    }

    /// A hash that leaves out what varies between two visits to one place: how each frame was
    /// compiled, and whether a monitor's class could be read.
    pub fn id(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.gap, self.frames.location_hash()).hash(&mut hasher);
        hasher.finish()
    }

    /// A hash of the whole stack, which can stand for it in a table. It holds within one process.
    pub fn fingerprint(&self) -> u64 {
        FINGERPRINT_KEY.hash_one(self)
    }

    pub fn knows_its_monitors(&self) -> bool {
        *self.frames.0.knows_monitors.get_or_init(|| {
            let mut monitors = self.frames.iter().flat_map(|frame| &frame.monitors);
            monitors.all(|monitor| monitor.class.is_some())
        })
    }

    /// The innermost frame outside the JDK, which is where a fix would go.
    pub fn site(&self) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.is_outside_jdk())
    }

    /// The innermost frame that is neither the JDK's nor a library's.
    pub fn app_frame(&self) -> Option<&Frame> {
        self.app_frames().next()
    }

    pub fn app_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().filter(|frame| frame.is_app_frame())
    }

    /// The site, or the innermost visible frame if all are the JDK's.
    pub fn place(&self) -> Option<&Frame> {
        self.site()
            .or_else(|| self.frames.iter().find(|frame| !frame.hidden))
    }
}

/// A list of frames. Clones share the list, and also what is derived from it, which is
/// computed at most once.
#[derive(Clone, Default)]
pub struct Frames(Arc<SharedFrames>);

#[derive(Default)]
struct SharedFrames {
    frames: Arc<[Frame]>,
    hash: OnceLock<u64>,
    location_hash: OnceLock<u64>,
    bytes: OnceLock<usize>,
    knows_monitors: OnceLock<bool>,
}

impl Frames {
    /// The memory that the frames would take if they shared no string.
    pub(super) fn bytes(&self) -> usize {
        let length = |text: &Option<Arc<str>>| text.as_deref().map_or(0, str::len);
        let of_monitor = |monitor: &Monitor| size_of::<Monitor>() + length(&monitor.class);
        let of_frame = |frame: &Frame| {
            let names = frame.class.len() + frame.method.len() + length(&frame.file);
            size_of::<Frame>() + names + frame.monitors.iter().map(of_monitor).sum::<usize>()
        };
        *self.0.bytes.get_or_init(|| self.iter().map(of_frame).sum())
    }

    fn location_hash(&self) -> u64 {
        *self.0.location_hash.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            for frame in self.iter() {
                (&frame.class, &frame.method, frame.line).hash(&mut hasher);
                frame.monitors.len().hash(&mut hasher);
            }
            hasher.finish()
        })
    }
}

impl Deref for Frames {
    type Target = Arc<[Frame]>;

    fn deref(&self) -> &Self::Target {
        &self.0.frames
    }
}

impl<T: Into<Arc<[Frame]>>> From<T> for Frames {
    fn from(frames: T) -> Self {
        Self(Arc::new(SharedFrames {
            frames: frames.into(),
            ..SharedFrames::default()
        }))
    }
}

impl FromIterator<Frame> for Frames {
    fn from_iter<I: IntoIterator<Item = Frame>>(frames: I) -> Self {
        Vec::from_iter(frames).into()
    }
}

impl PartialEq for Frames {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl Eq for Frames {}

impl Hash for Frames {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let hash = || FINGERPRINT_KEY.hash_one(&self.0.frames);
        self.0.hash.get_or_init(hash).hash(hasher);
    }
}

impl fmt::Debug for Frames {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.frames.fmt(formatter)
    }
}
