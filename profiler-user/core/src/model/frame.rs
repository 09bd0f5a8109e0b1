use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::Library;
use super::json::{named, object};

named! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum StackGap {
        /// The stack is deeper than the limit, or was abridged to fit a `StackBudget`.
        DepthLimit => "depth_limit",
        /// The kernel did not copy it, and the hold was over before it could be read.
        NotCaptured => "not_captured",
        /// The thread was running, or its frames moved while they were read.
        Moving => "moving",
        /// A frame could not be decoded.
        Undecodable => "undecodable",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    /// As `Class.getName()` gives it.
    pub class: Arc<str>,
    pub method: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// Java's own stack traces leave this frame out.
    pub hidden: bool,
    /// The class ships with the JDK.
    pub jdk: bool,
    /// The class is the application's own. `docs/advice.md` gives the rules.
    #[serde(skip)]
    pub app: bool,
    /// For a `java.lang.reflect.Proxy`, the application's interface that it implements.
    #[serde(skip)]
    pub proxied: Option<Arc<str>>,
    /// Set only where advice can need it: on a stack's site, and on the frames that are to blame.
    #[serde(skip)]
    pub library: Option<Arc<Library>>,
    pub tier: Tier,
    /// The compiler merged this frame into its caller.
    pub inlined: bool,
    /// The monitors that this frame holds.
    pub monitors: Vec<Monitor>,
    /// Set when this frame keeps the virtual thread from unmounting.
    pub obstacle: Option<PinningFrame>,
}

/// HotSpot adds `/` and an address to the name of a hidden class (`Class.getName`). Without that, the
/// classes that are defined from the same bytes have one name.
pub fn without_address(class: &str) -> &str {
    class.split_once("/0x").map_or(class, |(name, _)| name)
}

impl Frame {
    /// `Class.method`, with the package.
    pub fn name(&self) -> String {
        format!("{}.{}", without_address(&self.class), self.method)
    }

    /// The class as its source has it. A proxy has no source, so it goes by what it stands for.
    pub fn source_class(&self) -> &str {
        // Spring's and CGLIB's subclasses add `$$` and a suffix to the name.
        let subclassed = without_address(&self.class).split("$$").next();
        self.proxied.as_deref().or(subclassed).unwrap_or_default()
    }

    /// [`Self::name`] with the [`Self::source_class`].
    pub fn source_name(&self) -> String {
        format!("{}.{}", self.source_class(), self.method)
    }

    /// Whether it is visible, and neither the JDK's nor a library's.
    pub fn is_app_frame(&self) -> bool {
        self.app && !self.hidden
    }

    /// Whether it is visible and outside the JDK, so that a fix could go there.
    pub fn is_outside_jdk(&self) -> bool {
        !self.jdk && !self.hidden
    }
}

named! {
    /// How a frame was executing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Tier {
        Interpreted => "interpreted",
        C1 => "c1",
        /// The top tier: C2, or Graal where it replaces C2.
        C2 => "c2",
        /// A method declared `native`.
        Native => "native",
        /// A value from a newer pinwatch.
        Unknown => "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Monitor {
    /// The class of the locked object.
    pub class: Option<Arc<str>>,
}

/// Why a frame keeps its virtual thread from unmounting, other than by a monitor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PinningFrame {
    /// Native code is on the stack here.
    #[serde(serialize_with = "without_class")]
    NativeFrame,
    /// The VM called this frame to initialise its class.
    ClassInit { class: Arc<str> },
    /// The VM called this frame of the class loader `class` to load a class.
    ClassLoad { class: Arc<str> },
}

fn without_class<S: Serializer>(serializer: S) -> Result<S::Ok, S::Error> {
    object!(serializer; class = None::<&str>)
}
