//! Decoding and encoding on every core.

use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::Result;

/// Gives `consume` the outcome of `work` on each item, in order. Only a few are held at a time, and the first error in
/// that order ends it all.
pub fn in_order<T, U: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<U> + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_freed_memory();
    let threads = miniptx::num_threads().min(items.size_hint().1.unwrap_or(usize::MAX)).max(1);
    let items = &Mutex::new(items);
    thread::scope(|scope| {
        let (queue, promised) = sync_channel(threads + 1);
        for _ in 0..threads {
            let (queue, work) = (queue.clone(), &work);
            let claim = move || {
                let mut items = items.lock().unwrap_or_else(PoisonError::into_inner);
                let (item, (answer, promise)) = (items.next()?, sync_channel(1));
                queue.send(promise).ok().map(|()| (item, answer))
            };
            thread::Builder::new().spawn_scoped(scope, move || {
                while let Some((item, answer)) = claim() {
                    _ = answer.send(work(item));
                }
            })?;
        }
        drop(queue);
        promised.into_iter().try_for_each(|promise| consume(promise.recv().expect("no worker panics")?))
    })
}

/// Each item takes and frees some megabytes. By default glibc would return them to the system, to be faulted in and
/// cleared again for the next.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_freed_memory() {
    for (threshold, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 64 << 20)] {
        // SAFETY: it takes the allocator's lock, and changes only when memory is mapped and unmapped.
        unsafe { libc::mallopt(threshold, bytes) };
    }
}
