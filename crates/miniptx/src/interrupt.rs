//! Stopping a long call, and watching it advance.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Lets the calling thread stop a call between two pieces of its work. The default never does.
#[derive(Default)]
pub struct Interrupt<'a> {
    wanted: Option<&'a dyn Fn() -> bool>,
    asked: Cell<Option<Instant>>,
    progress: Option<&'a dyn Fn(f64)>,
    /// The work before the current launch, of that launch, and of the whole call.
    work: Cell<[f64; 3]>,
}

impl<'a> Interrupt<'a> {
    const PERIOD: Duration = Duration::from_millis(50);

    /// Stops the call once `wanted` says so. That is asked about 20 times a second, so it may be slow.
    pub fn when(wanted: &'a dyn Fn() -> bool) -> Self {
        Interrupt { wanted: Some(wanted), ..Interrupt::default() }
    }

    /// Tells `progress`, between pieces of the work, about which fraction of it is done.
    pub fn reporting(self, progress: &'a dyn Fn(f64)) -> Self {
        Interrupt { progress: Some(progress), ..self }
    }

    /// For a part of the call whose progress is not that of the whole.
    pub(crate) fn silent(&self) -> Self {
        Interrupt { wanted: self.wanted, ..Interrupt::default() }
    }

    pub(crate) fn is_reporting(&self) -> bool {
        self.progress.is_some()
    }

    pub(crate) fn expect(&self, total: f64) {
        self.work.set([0.0, 0.0, total]);
    }

    #[inline]
    pub(crate) fn begin_launch(&self, work: f64) {
        self.work.update(|[before, last, total]| [before + last, work, total]);
        self.report(|| 0.0);
    }

    /// Says which fraction is `done` of the current launch, or else of the call.
    #[inline]
    pub(crate) fn report(&self, done: impl FnOnce() -> f64) {
        if let Some(progress) = self.progress {
            let [before, launch, total] = self.work.get();
            progress(if total > 0.0 { (before + launch * done()) / total } else { done() });
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Some(wanted) = self.wanted else { return Ok(()) };
        let now = Instant::now();
        match self.asked.get() {
            Some(asked) if now - asked < Self::PERIOD => return Ok(()),
            Some(_) if wanted() => return Err(Error::Interrupted),
            _ => self.asked.set(Some(now)),
        }
        Ok(())
    }
}
