//! Long use leaves memory flat. This is a program of its own because it counts every allocation of its process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::assert_matches;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use miniptx::cudarc::driver::CudaContext;
use miniptx::{Device, Error, Formula, Gpu};

const THREADS: usize = 16;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
/// Each test measures the whole process.
static TURN: Mutex<()> = Mutex::new(());

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `work` on each of the threads at once, and gives how much the heap has grown.
fn heap_growth(work: impl Fn(usize) + Sync) -> isize {
    let (before, work) = (LIVE_BYTES.load(Relaxed), &work);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        // Only a join waits for a thread's own variables to be freed.
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
    LIVE_BYTES.load(Relaxed) - before
}

fn assert_traps_at<T>(outcome: miniptx::Result<T>, element: usize) {
    match outcome.map(drop) {
        Err(Error::Trap(trap)) => assert_eq!(trap.element, [element]),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_million_calls_and_many_traps_from_sixteen_threads() {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let formula = Formula::new("k // d").unwrap();
    let work = |thread: usize, calls: usize| {
        let ones = [1; THREADS];
        let mut with_zero = ones;
        with_zero[thread] = 0;
        for k in 0..calls as i32 {
            assert_eq!(
                formula.call().input("k", k).input("d", &ones).eval().unwrap().as_slice::<i32>().unwrap(),
                [k; THREADS]
            );
            if k % 5000 == 0 {
                assert_traps_at(formula.call().input("k", k).input("d", &with_zero).run(), thread);
            }
        }
    };
    heap_growth(|thread| work(thread, 10));
    let growth = heap_growth(|thread| work(thread, 1_000_000 / THREADS));
    assert!(growth < 50_000, "{growth} bytes");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_million_calls_traps_and_failed_allocations_on_a_gpu() {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = Gpu::get(0).unwrap();
    let context = CudaContext::new(0).unwrap();
    let streams: Vec<_> = (0..THREADS).map(|_| context.new_stream().unwrap()).collect();
    let [step, divide, pairs] = ["x + k", "7 // d", "x[:, None] + x"].map(|text| Formula::new(text).unwrap());
    let too_long = (gpu.memory * 4).isqrt();
    let work = |thread: usize, calls: usize| {
        let stream = &streams[thread];
        let (x, mut out) = (stream.alloc_zeros::<f32>(64).unwrap(), stream.alloc_zeros::<f32>(64).unwrap());
        for k in 1..=calls {
            step.call_on(stream).input("x", &x).number("k", k as f64).out(&mut out, &[64]).run::<f32>().unwrap();
        }
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [calls as f32; 64]);

        let divisors: Vec<i32> = (0..THREADS).map(|k| i32::from(k != thread)).collect();
        for _ in 0..8 {
            let on_gpu = stream.clone_htod(&divisors).unwrap();
            assert_traps_at(divide.call_on(stream).input("d", &on_gpu).run::<i32>(), thread);
        }
    };
    // Alone, since a driver may take all that is free before it gives up.
    let fail = || {
        let long = streams[0].alloc_zeros::<f32>(too_long).unwrap();
        for _ in 0..3 {
            let outcome = pairs.call_on(&streams[0]).input("x", &long).run::<f32>().map(drop);
            assert_matches!(outcome, Err(Error::OutOfMemory(_)), "{outcome:?}");
            assert_traps_at(divide.call().input("d", &[1, 0]).device(Device::Gpu(0)).run(), 1);
        }
    };
    let free_bytes = || {
        streams.iter().for_each(|stream| stream.synchronize().unwrap());
        context.mem_get_info().unwrap().0
    };
    heap_growth(|thread| work(thread, 10));
    fail();
    let free_before = free_bytes();
    let growth = heap_growth(|thread| work(thread, 1_000_000 / THREADS));
    fail();
    let taken = free_before.saturating_sub(free_bytes());
    assert!(growth < 200_000 && taken <= 64 << 20, "{growth} bytes of the heap, and {taken} of the GPU");
}
