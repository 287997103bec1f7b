use std::assert_matches;
use std::cell::Cell;

use miniptx::ndarray::{Array2, s};
use miniptx::{ArrayInfo, DType, Device, Error, Formula, Interrupt, Order, Result, View, ViewMut};

fn ramp(length: usize) -> Vec<f32> {
    (0..length).map(|k| (k * 7 % 101) as f32).collect()
}

fn devices() -> impl Iterator<Item = Device> {
    ["auto", "interp", "gpu-interp", "cpu-interp"].into_iter().map(|name| name.parse().unwrap())
}

#[test]
fn slices_numbers_and_several_results() -> Result<()> {
    let (formula, x) = (Formula::new("y = x * k; y, sum(y), y > 1")?, ramp(1001));
    for device in devices() {
        let results = formula.call().input("x", &x).input("k", 0.5).device(device).run()?;
        assert_eq!(results[0].as_slice::<f32>()?, x.iter().map(|x| x * 0.5).collect::<Vec<_>>());
        assert_eq!(results[1].to_vec::<f32>()?, [x.iter().sum::<f32>() * 0.5]);
        assert_eq!(results[2].as_slice::<bool>()?[..2], [false, true]);
        assert_matches!(results[0].as_slice::<f64>(), Err(Error::Input(_)));
    }
    Ok(())
}

#[test]
fn ndarray_views_and_orders() -> Result<()> {
    let (formula, grid) = (Formula::new("x + 1")?, Array2::from_shape_vec((30, 40), ramp(1200)).unwrap());
    for view in [grid.view(), grid.t(), grid.slice(s![..;-1, 1..;3]), grid.slice(s![..0, ..])] {
        for order in [Order::Keep, Order::RowMajor, Order::ColumnMajor] {
            let result = formula.call().input("x", view).order(order).eval()?;
            assert_eq!(result.as_ndarray::<f32>()?, (&view + 1.0).into_dyn());
            assert_eq!(result.to_vec::<f32>()?, view.iter().map(|x| x + 1.0).collect::<Vec<_>>());
            if order != Order::Keep && !view.is_empty() {
                assert_eq!(result.as_slice::<f32>().is_ok(), order == Order::RowMajor);
            }
        }
    }
    let mut out = Array2::<f64>::zeros((40, 30));
    formula.call().input("x", &grid).out(out.view_mut().reversed_axes()).run()?;
    assert_eq!(out.t(), grid.mapv(|x| f64::from(x) + 1.0));

    let shared = grid.to_shared();
    let mut copy = shared.clone();
    let sum = Formula::new("a + b + c")?;
    sum.call().input("a", &shared).input("b", &*grid).update("c", &mut copy).run()?;
    assert_eq!((copy, shared), ((&grid * 3.0).to_shared(), grid.to_shared()));
    Ok(())
}

#[test]
fn an_update_sees_the_old_contents_and_survives_a_trap() -> Result<()> {
    for device in devices() {
        let mut x: Vec<u8> = (0..=255).collect();
        Formula::new("x[::-1]")?.call().update("x", &mut x).device(device).run()?;
        let reversed: Vec<u8> = (0..=255).rev().collect();
        assert_eq!(x, reversed);
        let Err(Error::Trap(trap)) = Formula::new("x - 3")?.call().update("x", &mut x).device(device).run() else {
            panic!("no trap on {device}");
        };
        assert_eq!((&trap.element[..], &x), (&[253][..], &reversed));
        assert!(trap.to_string().contains("overflow") && trap.to_string().contains(" at <formula>:1:"), "{trap}");
    }
    Ok(())
}

#[test]
fn mistakes_are_errors() -> Result<()> {
    let (formula, x) = (Formula::new("a + b")?, ramp(6));
    assert_matches!(Formula::new("a +"), Err(Error::Formula(_)));
    assert_matches!(formula.call().input("a", &x).run(), Err(Error::Formula(_)));
    assert_matches!(formula.call().input("a", &x).input("b", &x[1..]).run(), Err(Error::Formula(_)));
    assert_matches!(formula.call().input("a", &x).input("b", 1).out(&mut [0f32; 5]).run(), Err(Error::Formula(_)));
    assert_matches!(formula.call().input("c", &x).run(), Err(Error::Input(_)));
    assert_matches!(formula.call().input("a", 1).input("b", 1).device(Device::Gpu(999)).run(), Err(Error::Device(_)));
    assert!(View::from(&x).reshape(&[4, 2]).is_err() && View::from(&x).reshape(&[usize::MAX, 2, 0]).is_err());
    let error = formula.call().input("a", View::from(&x[..1]).reshape(&[1; 65])?).input("b", 1).run().unwrap_err();
    assert!(error.to_string().contains("rank"), "{error}");
    Ok(())
}

#[test]
fn a_view_of_bytes_is_accepted_exactly_when_it_stays_inside_them() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut bytes = [0u8; 64];
    for _ in 0..20_000 {
        let shape: Vec<usize> = (0..random.usize(..3)).map(|_| random.usize(1..5)).collect();
        let strides = shape.iter().map(|_| *random.choice(&[0, 1, 4, 9, 20, -4, -13, isize::MAX, isize::MIN]).unwrap());
        let strides = strides.collect();
        let layout = ArrayInfo { strides, ..ArrayInfo::contiguous(DType::F32, &shape, random.usize(..70)) };
        let ends = shape.iter().zip(&layout.strides).map(|(&extent, &stride)| (extent as i128 - 1) * stride as i128);
        let lowest = layout.address as i128 + ends.clone().map(|end| end.min(0)).sum::<i128>();
        let highest = layout.address as i128 + ends.map(|end| end.max(0)).sum::<i128>();
        assert_eq!(
            ViewMut::from_bytes(&mut bytes, layout.clone()).is_ok(),
            lowest >= 0 && highest + 4 <= 64,
            "{layout:?}"
        );
    }
}

#[test]
fn sixteen_threads_share_a_few_plans() -> Result<()> {
    let (formula, x) = (Formula::new("x * k")?, ramp(2000));
    let sweep = |k: usize| {
        for length in (k..2000).step_by(97) {
            let result = formula.call().input("x", &x[..length]).input("k", k).eval().unwrap();
            assert!(result.as_slice::<f32>().unwrap().iter().copied().eq(x[..length].iter().map(|x| x * k as f32)));
        }
    };
    (0..16).for_each(sweep);
    let plans = formula.compilations();
    std::thread::scope(|scope| (0..16).for_each(|k| drop(scope.spawn(move || sweep(k)))));
    assert!(plans <= 5 && formula.compilations() == plans, "{plans} plans, then {}", formula.compilations());
    Ok(())
}

#[test]
fn an_interrupt_stops_a_call() -> Result<()> {
    let (x, asked) = (ramp(1 << 20), Cell::new(0));
    let third_time = || asked.replace(asked.get() + 1) == 2;
    let formula = Formula::new("sum(sin(x[:, None] * x), axis=1)")?;
    let outcome = formula.call().input("x", &x).interrupt(Interrupt::when(&third_time)).run();
    assert_matches!(outcome, Err(Error::Interrupted));
    Ok(())
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_callers_flush_to_zero_changes_nothing_and_is_kept() -> Result<()> {
    fn swap_mode(mode: u32) -> u32 {
        let mut previous = 0u32;
        // SAFETY: between the two calls, this thread does no arithmetic of its own.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut previous, in(reg) &raw const mode) };
        previous
    }
    const FLUSHING: u32 = 0x9fc0;
    for device in devices().chain([Device::C]) {
        let usual = swap_mode(FLUSHING);
        let outcome = Formula::new("x / 2 + k / 4 + 8e-323").and_then(|formula| {
            formula.call().input("x", &[f64::from_bits(2)]).input("k", f64::from_bits(8)).device(device).eval()
        });
        assert_eq!(swap_mode(usual) & !0x3f, FLUSHING);
        assert_eq!(outcome?.as_slice::<f64>()?[0].to_bits(), 1 + 2 + 16, "{device}");
    }
    Ok(())
}
