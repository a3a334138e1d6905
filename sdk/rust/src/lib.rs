//! Write plugins for the Berth scheduler.
//!
//! A plugin is a type that implements [`Plugin`] and the traits of its hooks.
//! [`export!`] makes it the plugin of the module, and `berth plugin build`
//! compiles that. Each instance takes one call at a time.
//!
//! ```
//! use berth::{Batch, Class, Manifest, Plugin, Result, Scorer};
//!
//! #[derive(Default)]
//! struct Idlest;
//!
//! impl Plugin for Idlest {
//!     const MANIFEST: Manifest = Manifest { class: Class::Pure, ..Manifest::named("idlest") };
//! }
//!
//! impl Scorer for Idlest {
//!     fn score(&mut self, batch: &Batch, scores: &mut [f64]) -> Result {
//!         for (score, load) in scores.iter_mut().zip(batch.metric("load")) {
//!             *score = 1.0 - load;
//!         }
//!         Ok(())
//!     }
//! }
//!
//! berth::export!(Idlest: score);
//! ```
#![warn(missing_docs)]
#![deny(unsafe_code)]

mod batch;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod manifest;
mod results;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod value;

pub use batch::{Batch, Demand, Labels, MemberQuery, Random, Role, Sets, MISSING};
pub use manifest::{Class, Manifest, Normalize};
pub use results::{Allocation, Picks, Verdicts};
pub use value::Value;

/// What a hook returns.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a hook gives no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The plugin has no opinion on the request.
    Abstain,
    /// Nothing can be placed. The text is the decision's reason.
    Refuse(String),
    /// The request, or the configuration, is at fault. The text names the key.
    BadRequest(String),
    /// The plugin is at fault.
    Failed(String),
}

/// Why members left a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The work ran.
    Released,
    /// The lease ran out.
    Expired,
    /// The candidate was removed.
    Removed,
    /// The work never started.
    Aborted,
}

/// What every plugin has. An instance starts as the type's default.
pub trait Plugin: Default {
    /// Describes the plugin to the host.
    const MANIFEST: Manifest;
    /// The keys of a request's spec that it reads, so that the host can tell of a mistyped one.
    const SPEC_KEYS: Option<&'static [&'static str]> = None;
    /// The keys of its settings. The host refuses any other.
    const CONFIG_KEYS: Option<&'static [&'static str]> = None;
}

/// The `configure` hook, listed in [`export!`] as `settings`. A plugin with neither this nor [`Configurer`] takes no settings.
pub trait Settings {
    /// Takes the settings before any other hook. They are an object, or [`Value::Null`] if none were given.
    fn settings(&mut self, settings: &Value) -> Result;

    /// For a picker whose settings decide its [`Manifest::shortlist`]. It is asked once, after the settings.
    fn shortlist(&self) -> Option<u32> {
        None
    }
}

/// The `configure` hook, for a plugin that parses JSON itself.
pub trait Configurer {
    /// Takes the settings, a JSON object, before any other hook. Refuse unknown keys.
    fn configure(&mut self, config: Option<&str>) -> Result;
}

/// The `filter` hook.
pub trait Filter {
    /// Rejects candidates, or lowers their room.
    fn filter(&mut self, batch: &Batch, verdicts: &mut Verdicts) -> Result;
}

/// The `score` hook.
pub trait Scorer {
    /// Scores each candidate; higher is better. The scores start at 0.
    fn score(&mut self, batch: &Batch, scores: &mut [f64]) -> Result;
}

/// The `normalize` hook.
pub trait Normalizer {
    /// Rewrites the raw scores, seeing all of them.
    fn normalize(&mut self, batch: &Batch, scores: &mut [f64]) -> Result;
}

/// The `pick` hook.
pub trait Picker {
    /// Puts members on candidates.
    fn pick(&mut self, batch: &Batch, picks: &mut Picks) -> Result;
}

/// The `allocate` hook.
pub trait Allocator {
    /// Names what one member takes, beyond the request's demand, on the one candidate of the batch.
    fn allocate(&mut self, batch: &Batch) -> Result<Vec<Allocation>>;
}

/// The `placed` hook, for stateful plugins.
pub trait PlacementListener {
    /// Hears where members were placed.
    fn placed(&mut self, batch: &Batch) -> Result;
}

/// The `released` hook, for stateful plugins.
pub trait ReleaseListener {
    /// Hears which candidates members left.
    fn released(&mut self, batch: &Batch, cause: Cause) -> Result;
}

/// The severity of a line in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes a line to the host's log, which limits the rate of such lines.
pub fn log(level: Level, line: &str) {
    #[cfg(target_arch = "wasm32")]
    guest::log(level, line);
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{level:?}: {line}");
}

/// Makes a type the plugin of this module, with the hooks listed: any of
/// `settings` or `configure`, `filter`, `score`, `normalize`, `pick`, `allocate`, `placed` and `released`.
#[macro_export]
macro_rules! export {
    ($plugin:ty: $($hook:ident),+ $(,)?) => {
        // Natively nothing is exported, and the type would count as unused.
        const _: fn() -> $plugin = <$plugin as ::std::default::Default>::default;

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            ::std::thread_local!(static INSTANCE: ::std::cell::RefCell<$plugin> = $crate::guest::start());

            #[export_name = "berth_manifest"]
            extern "C" fn manifest() -> u32 {
                $crate::guest::manifest::<$plugin>(&[$(stringify!($hook)),+])
            }

            $($crate::export!(@hook $hook);)+
        };
    };
    (@hook settings) => {
        #[export_name = "berth_configure"]
        extern "C" fn settings() -> u32 {
            INSTANCE.with_borrow_mut($crate::guest::settings)
        }
    };
    (@hook configure) => {
        #[export_name = "berth_configure"]
        extern "C" fn configure() -> u32 {
            INSTANCE.with_borrow_mut($crate::guest::configure)
        }
    };
    (@hook $hook:ident) => {
        #[export_name = concat!("berth_", stringify!($hook))]
        extern "C" fn $hook(n: u32) -> u32 {
            INSTANCE.with_borrow_mut(|plugin| $crate::guest::$hook(plugin, n as usize))
        }
    };
}
