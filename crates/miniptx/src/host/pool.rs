//! The threads that share a launch's groups.
//!
//! The caller works too, and never waits for a worker to wake: it offers the job, does what it can, and withdraws the
//! offers that nobody took. Each thread starts on its own share, the same from call to call, so data that fits stays in
//! that core's cache; then it helps with the others'. While one call has the workers, other calls run on their own.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, process, ptr};

use smallvec::SmallVec;

use crate::float_mode::DefaultFloatMode;
use crate::{Interrupt, Result};

/// The most threads that a call uses.
const MAX_THREADS: usize = 1024;

/// The basic operations that make a further thread worth its while: a few microseconds' worth.
const WORK_PER_THREAD: f64 = 1e5;

/// The most basic operations in one claim, between which a thread looks for interruptions and idle threads can help.
const WORK_PER_CLAIM: f64 = 4e6;

/// A thread's share is at least this many claims, so that one that starts late holds nobody up.
const CLAIMS_PER_SHARE: u64 = 4;

/// How long a worker stays awake for the next job. Waking it takes longer than a job that fits in cache.
const STAY_AWAKE: Duration = Duration::from_micros(200);

/// The limit that was set, or 0.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// How many threads a call may use. Unless it was set, that is the number of cores that this process may run on.
pub fn num_threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        _ = THREADS.compare_exchange(0, cores.min(MAX_THREADS), Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

/// Lets later calls use `count` threads, up to 1,024, or one for each core if it is 0. Returns the number before.
pub fn set_num_threads(count: usize) -> usize {
    let before = num_threads();
    THREADS.store(count.min(MAX_THREADS), Relaxed);
    before
}

/// Keeps what different threads write apart.
#[repr(align(128))]
struct Padded<T>(T);

struct Job<'a> {
    run: &'a (dyn Fn(Range<u64>) + Sync),
    /// For each thread, the next group of its share and the share's end.
    shares: &'a [Padded<(AtomicU64, u64)>],
    claim: u64,
    is_cancelled: AtomicBool,
    workers: &'a [Worker],
}

impl Job<'_> {
    /// Runs groups until none is left, beginning with the share of this `thread`.
    fn work(&self, thread: usize, mut between_claims: impl FnMut() -> Result<()>) -> Result<()> {
        let (earlier, own_and_later) = self.shares.split_at(thread);
        for Padded((next, end)) in own_and_later.iter().chain(earlier) {
            while next.load(Relaxed) < *end && !self.is_cancelled.load(Relaxed) {
                let start = next.fetch_add(self.claim, Relaxed);
                (self.run)(start.min(*end)..(start + self.claim).min(*end));
                between_claims()?;
            }
        }
        Ok(())
    }

    /// Each thread wakes two more, so that nobody makes many system calls.
    fn wake_after(&self, thread: usize) {
        self.workers.iter().skip(2 * thread).take(2).for_each(|worker| worker.thread.unpark());
    }
}

/// Holds null, a job that is on offer, or [`TAKEN`].
type Mailbox = Padded<AtomicPtr<Job<'static>>>;

const TAKEN: *mut Job<'static> = ptr::dangling_mut();

struct Worker {
    mailbox: &'static Mailbox,
    thread: Thread,
}

impl Worker {
    fn start(thread: usize) -> Option<Worker> {
        let mailbox: &Mailbox = Box::leak(Box::new(Padded(AtomicPtr::default())));
        let handle = thread::Builder::new().name(format!("miniptx-{thread}")).spawn(move || serve(mailbox, thread));
        Some(Worker { mailbox, thread: handle.ok()?.thread().clone() })
    }
}

/// Spins until `is_done`, letting other threads have the core now and then. Gives up if `patience` runs out.
fn spin_until(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    const SPINS: u32 = 256;
    let began = OnceLock::new();
    loop {
        for _ in 0..SPINS {
            if is_done() {
                return true;
            }
            hint::spin_loop();
        }
        if began.get_or_init(Instant::now).elapsed() > patience {
            return false;
        }
        thread::yield_now();
    }
}

fn serve(Padded(mailbox): &Mailbox, thread: usize) {
    let _mode = DefaultFloatMode::enter();
    loop {
        if !spin_until(STAY_AWAKE, || !mailbox.load(Relaxed).is_null()) {
            thread::park();
            continue;
        }
        let offer = mailbox.load(Relaxed);
        if !offer.is_null() && mailbox.compare_exchange(offer, TAKEN, Acquire, Relaxed).is_ok() {
            // SAFETY: the `Offers` that put the job here keeps it alive until the mailbox is empty again.
            let job = unsafe { &*offer };
            job.wake_after(thread);
            _ = job.work(thread, || Ok(()));
            mailbox.store(ptr::null_mut(), Release);
        }
    }
}

/// A job that is on offer to its workers. Dropping this waits until none has it, also when the caller unwinds.
struct Offers<'a>(&'a Job<'a>);

impl<'a> Offers<'a> {
    fn new(job: &'a Job<'a>) -> Offers<'a> {
        job.workers.iter().for_each(|worker| worker.mailbox.0.store(ptr::from_ref(job).cast_mut().cast(), Release));
        job.wake_after(0);
        Offers(job)
    }
}

impl Drop for Offers<'_> {
    fn drop(&mut self) {
        self.0.is_cancelled.store(true, Relaxed);
        let offer = ptr::from_ref(self.0).cast_mut().cast();
        for Worker { mailbox: Padded(mailbox), .. } in self.0.workers {
            if mailbox.compare_exchange(offer, ptr::null_mut(), Acquire, Acquire).is_err() {
                while !spin_until(10 * STAY_AWAKE, || mailbox.load(Acquire).is_null()) {
                    thread::sleep(STAY_AWAKE);
                }
            }
        }
    }
}

/// This process's workers. A forked child has none of its parent's threads, so it starts afresh.
fn workers() -> &'static Mutex<Vec<Worker>> {
    static POOL: AtomicPtr<(u32, Mutex<Vec<Worker>>)> = AtomicPtr::new(ptr::null_mut());
    let this_process = process::id();
    loop {
        let pool = POOL.load(Acquire);
        // SAFETY: a pool is never freed.
        match unsafe { pool.as_ref() } {
            Some((owner, workers)) if *owner == this_process => return workers,
            _ => {
                _ = POOL.compare_exchange(
                    pool,
                    Box::into_raw(Box::new((this_process, Mutex::default()))),
                    Release,
                    Relaxed,
                )
            }
        }
    }
}

/// Calls `run`, which must not panic, on ranges that together hold each of `0..groups` once. `work` is about how many
/// basic operations that takes in all.
pub(crate) fn for_each_range(
    groups: u64,
    work: f64,
    interrupt: &Interrupt,
    run: &(dyn Fn(Range<u64>) + Sync),
) -> Result<()> {
    if work < 2.0 * WORK_PER_THREAD {
        run(0..groups);
        return Ok(());
    }
    let wanted = ((work / WORK_PER_THREAD) as u64).min(groups).min(num_threads() as u64) as usize;
    share_among(wanted.max(1), groups, work, interrupt, run)
}

fn share_among(
    wanted: usize,
    groups: u64,
    work: f64,
    interrupt: &Interrupt,
    run: &(dyn Fn(Range<u64>) + Sync),
) -> Result<()> {
    let mut pool = if wanted > 1 { workers().try_lock().ok() } else { None };
    let workers = pool.as_deref_mut().map_or(&[][..], |workers| {
        workers.extend((workers.len() + 1..wanted).map_while(Worker::start));
        &workers[..workers.len().min(wanted - 1)]
    });
    let threads = workers.len() as u64 + 1;
    let boundary = |thread: u64| groups / threads * thread + (groups % threads).min(thread);
    let shares: SmallVec<Padded<(AtomicU64, u64)>, 8> =
        (0..threads).map(|thread| Padded((boundary(thread).into(), boundary(thread + 1)))).collect();
    let claim =
        ((groups as f64 * WORK_PER_CLAIM / work) as u64).min(groups.div_ceil(threads * CLAIMS_PER_SHARE)).max(1);
    let job = Job { run, shares: &shares, claim, is_cancelled: false.into(), workers };
    let _offers = Offers::new(&job);
    let left = || shares.iter().map(|Padded((next, end))| end.saturating_sub(next.load(Relaxed))).sum::<u64>();
    job.work(0, || {
        interrupt.report(|| 1.0 - left() as f64 / groups as f64);
        interrupt.check()
    })
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::sync::atomic::AtomicU8;

    use super::*;
    use crate::Error;

    #[test]
    fn every_group_runs_once_under_concurrent_callers() {
        let call = |threads: usize, groups: u64| {
            let visits: Vec<AtomicU8> = (0..groups).map(|_| AtomicU8::new(0)).collect();
            let visit = |range: Range<u64>| range.for_each(|group| _ = visits[group as usize].fetch_add(1, Relaxed));
            share_among(threads, groups, 1e8, &Interrupt::default(), &visit).unwrap();
            assert!(visits.into_iter().all(|count| count.into_inner() == 1), "{groups} groups on {threads} threads");
        };
        thread::scope(|scope| {
            for caller in 0..3 {
                scope.spawn(move || (0..200).for_each(|round| call(1 + round % 7, 1 + caller + 13 * round as u64)));
            }
        });
    }

    #[test]
    fn an_interruption_stops_every_thread() {
        let endless = |_| thread::sleep(Duration::from_millis(1));
        let outcome = share_among(3, 1 << 40, 1e30, &Interrupt::when(&|| true), &endless);
        assert_matches!(outcome, Err(Error::Interrupted));
    }
}
