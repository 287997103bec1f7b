//! The CPU stands in for a device with little memory.

use std::assert_matches;

use super::*;
use crate::Target;

const HEAT: &str = "x[1:-1,1:-1] + 0.2*(x[2:,1:-1] + x[:-2,1:-1] + x[1:-1,2:] + x[1:-1,:-2] - 4*x[1:-1,1:-1])";
const SOFTMAX: &str = "e = exp(x - max(x, axis=1, keepdims=True)); e / sum(e, axis=1, keepdims=True)";
const STANDARDIZE: &str = "d = x - mean(x, axis=0); d / sqrt(mean(d*d, axis=0) + 1e-5)";

const ELEMENTS: usize = 9009;
const ROOM: usize = 16 << 10;

fn noise(seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..ELEMENTS).map(|_| random.f32() * 4.0 - 2.0).collect()
}

fn matrix(data: &mut [f32], rows: usize, order: Order) -> ArrayInfo {
    let mut array = ArrayInfo::contiguous(DType::F32, &[rows, data.len() / rows], data.as_mut_ptr() as usize);
    if order == Order::ColumnMajor {
        array.strides.copy_from_slice(&[4, 4 * rows as isize]);
    }
    array
}

/// The bytes of each new result, in one piece or in those that fit the `room`. `None` if none do. A last array of
/// `bool`s says which elements of the first are missing.
fn run(text: &str, arrays: &[&ArrayInfo], device: Device, room: Option<usize>) -> Result<Option<Vec<Vec<u8>>>> {
    let mut formula = Formula::new(text)?;
    if arrays.last().is_some_and(|mask| mask.dtype == DType::Bool) {
        formula = formula.masked()?;
    }
    let call = Call::new(arrays.iter().map(|&array| Argument::Array(array.clone())));
    let prepared = &mut call.clone();
    let launch = formula.prepare(prepared, Route { order: Order::RowMajor, ..on_host(device) })?;
    let results = launch.new_results().map(|layout| Array::unfilled(layout?)).collect::<Result<Vec<_>>>()?;
    let infos: Vec<_> = results.iter().map(|result| result.info().clone()).collect();
    let addresses: Vec<_> = infos.iter().map(|result| result.address).collect();
    // SAFETY: the tests keep their arrays alive, and the results are new.
    let ran = unsafe {
        match room {
            Some(room) => {
                assert!(footprint(&launch)? > room, "{text} fits");
                run_within((device, room), &formula, &call, &infos, &Interrupt::default())?
            }
            None => launch.run(&addresses, &Interrupt::default()).map(|()| true)?,
        }
    };
    Ok(ran.then(|| results.iter().map(|result| result.bytes().to_vec()).collect()))
}

fn assert_as_in_one_piece(text: &str, arrays: &[&ArrayInfo], device: Device) {
    let [got, want] = [(device, Some(ROOM)), (Device::Cpu, None)]
        .map(|(device, room)| run(text, arrays, device, room).map_err(|error| error.to_string()));
    assert!(got == want, "{text} on {arrays:?}: {:?}", got.map(|results| results.is_some()));
}

#[test]
fn pieces_give_the_bits_of_one() {
    let texts = [
        HEAT,
        SOFTMAX,
        STANDARDIZE,
        "sum(x * x), prod(1 + x / 99), sum(f16(x), axis=0), x[::-1, 1::2]",
        "argmax(x, axis=0), argmin(x), min(x), any(x > 1.99, axis=1), all(x < 1.99), sum(i8(x)), max(u8(x + 2))",
        "sum(x.reshape(-1)), x.T + 1",
        "roll(x, 1, axis=0) - x",
    ];
    let data = &mut noise(1);
    for rows in [3, 91, 3003] {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            texts.iter().for_each(|text| assert_as_in_one_piece(text, &[&matrix(data, rows, order)], Device::Cpu));
        }
    }
}

#[test]
fn pieces_have_a_gpus_schedule() {
    let (data, device) = (&mut noise(2), Device::Emulated(Target::Gpu { arch: 89 }));
    for text in [HEAT, STANDARDIZE] {
        assert_as_in_one_piece(text, &[&matrix(data, 91, Order::RowMajor)], device);
    }
}

#[test]
fn products_keep_their_chains_and_large_results_need_no_large_inputs() {
    let (a, b) = (&mut noise(3), &mut noise(4));
    let (a, b) = (matrix(a, 7, Order::RowMajor), matrix(b, ELEMENTS / 7, Order::RowMajor));
    assert_as_in_one_piece("a @ b", &[&a, &b], Device::Cpu);
    let few = ArrayInfo::contiguous(DType::F32, &[150], a.address);
    assert_as_in_one_piece("x[:, None] * x - sum(x)", &[&few], Device::Cpu);
}

#[test]
fn missing_elements_are_skipped() {
    let (data, gaps) = (&mut noise(7), noise(8).into_iter().map(|x| x > 1.0).collect::<Vec<_>>());
    let x = matrix(data, 91, Order::RowMajor);
    let mask = ArrayInfo::contiguous(DType::Bool, &x.shape, gaps.as_ptr() as usize);
    for text in [HEAT, STANDARDIZE, "argmin(x), max(x, axis=0)"] {
        assert_as_in_one_piece(text, &[&x, &mask], Device::Cpu);
    }
}

#[test]
fn traps_are_those_of_one_piece() {
    let mut data = vec![1.0; ELEMENTS];
    (data[90], data[7000]) = (0.0, 0.0);
    let x = matrix(&mut data, 91, Order::ColumnMajor);
    for text in ["(9 // i32(x))[:, 1:]", "sum(9 // i32(x), axis=1)", "x - sum(9 // i32(x))"] {
        assert_matches!(run(text, &[&x], Device::Cpu, Some(ROOM)), Err(Error::Trap(_)), "{text}");
        assert_as_in_one_piece(text, &[&x], Device::Cpu);
    }
    assert_as_in_one_piece("where(all(x != 0), sum(9 // i32(x)), 0) + x", &[&x], Device::Cpu);
}

#[test]
fn an_out_may_be_an_input_or_of_another_type() {
    let outcome = |room| {
        let (mut data, mut wide) = (noise(5), vec![0f64; ELEMENTS]);
        let x = matrix(&mut data, 91, Order::RowMajor);
        let other = ArrayInfo::contiguous(DType::F64, &x.shape, wide.as_mut_ptr() as usize);
        let other = ArrayInfo { swapped: true, ..other };
        assert!(run("x - x[:, :1] - mean(x), sum(x, axis=0)", &[&x, &x, &other], Device::Cpu, room).unwrap().is_some());
        (data, wide.into_iter().map(f64::to_bits).collect::<Vec<_>>())
    };
    assert!(outcome(Some(ROOM)) == outcome(None));
}

#[test]
fn what_has_no_small_pieces_is_declined() {
    let data = &mut noise(6);
    let x = matrix(data, 91, Order::RowMajor);
    for text in ["x[i32(x + 2), i32(x + 2)]", "for t in range(100):\n    x = x + roll(x, 1, axis=0)\nx"] {
        assert!(run(text, &[&x], Device::Cpu, Some(ROOM)).unwrap().is_none(), "{text}");
    }
}
