//! While any large file is mapped, a thread watches what the process has resident, and hands the files' pages back to
//! the system when they grow past [`MOST_RESIDENT`]. That changes no contents, so it can happen at any moment of any
//! kernel: a page that is wanted again is just mapped again.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{fs, thread};

use memmap2::{MmapRaw, UncheckedAdvice};

const MOST_RESIDENT: usize = 256 << 20;

/// Kernels on many cores touch about 100 MB in this time.
const PERIOD: Duration = Duration::from_millis(2);

const LEAST_WATCHED: usize = 16 << 20;

/// It is empty exactly while no thread watches.
static WATCHED: Mutex<Vec<Weak<MmapRaw>>> = Mutex::new(Vec::new());

/// `mapping` is a shared mapping of a file.
pub fn watch(mapping: &Arc<MmapRaw>) {
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    let start = || thread::Builder::new().name("miniptx-pages".into()).spawn(keep_watch).is_ok();
    if mapping.len() >= LEAST_WATCHED && (!watched.is_empty() || start()) {
        watched.push(Arc::downgrade(mapping));
    }
}

fn keep_watch() {
    let mut not_ours = resident();
    loop {
        thread::sleep(PERIOD);
        let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        watched.retain(|mapping| mapping.strong_count() > 0);
        if watched.is_empty() {
            return;
        }
        if resident() > not_ours + MOST_RESIDENT {
            for mapping in watched.iter().filter_map(Weak::upgrade) {
                // SAFETY: the pages of a shared mapping stay in their file, written or not.
                _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
            }
            not_ours = not_ours.min(resident());
        }
    }
}

/// The bytes of files that are resident.
fn resident() -> usize {
    let pages = || fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(2)?.parse::<usize>().ok();
    pages().unwrap_or(0) * rustix::param::page_size()
}
