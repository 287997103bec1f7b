//! Safe calls that would reach past their arrays if a check were missing.

use std::assert_matches;

use miniptx::ndarray::{Array1, s};
use miniptx::uir::{self, Module};
use miniptx::{Argument, ArrayInfo, Call, DType, Device, Error, Formula, Level, Options, Result, Route, Source, View};

/// The emulated devices report a stray access as a bug.
const DEVICES: [&str; 3] = ["cpu", "cpu-interp", "gpu-interp"];

fn on_every_device(text: &str, check: impl Fn(&Formula, &str)) {
    for device in DEVICES {
        for (level, fast_math) in [(Level::O0, false), (Level::O2, false), (Level::O2, true)] {
            let options = Options { device: device.parse().unwrap(), level, fast_math, ..Options::default() };
            check(&Formula::with_options(text, options).unwrap(), &format!("{text} on {device} at {level:?}"));
        }
    }
}

/// One byte, seen as an array of any shape.
fn repeated(shape: &[usize]) -> View<'static> {
    let layout = ArrayInfo { strides: shape.iter().map(|_| 0).collect(), ..ArrayInfo::contiguous(DType::U8, shape, 0) };
    View::from_bytes(&[1], layout).unwrap()
}

#[test]
fn an_index_that_traps_is_not_followed() {
    let (table, x) = ([1u8; 256], [0.0, 1e30, -1e30, f32::NAN, 256.0, -257.0, 3e9]);
    for index in ["u8(x)", "i32(x)", "i64(x)", "u64(x)", "i32(x) * i32(x)", "255 // i32(x)", "1 << i32(x)"] {
        on_every_device(&format!("table[{index}]"), |formula, case| {
            for table in [&table[..], &[]] {
                let outcome = formula.call().input("table", table).input("x", &x).run();
                assert_matches!(outcome, Err(Error::Trap(_) | Error::Formula(_)), "{case}: {outcome:?}");
            }
        });
    }
}

#[test]
fn an_unchecked_index_stays_in_its_table() {
    let (table, x) = ([1u8; 256], [0.0, 1e30, -1e30, f32::NAN, 256.0, -257.0, 3e9]);
    for text in
        ["table[wrapping(u8(x))]", "where(x == 0, table[u8(x)], 1)", "table[argmax(x[:, None] * table, axis=1)]"]
    {
        on_every_device(text, |formula, case| match formula.call().input("table", &table).input("x", &x).eval() {
            Ok(result) => assert_eq!(result.as_slice::<u8>().unwrap(), [1; 7], "{case}"),
            Err(error) => assert_matches!(error, Error::Trap(_), "{case}: {error}"),
        });
    }
}

#[test]
fn a_size_that_overflows_is_an_error_or_exact() {
    let table = [1u8; 3];
    for text in [
        "table[:, None, None] * z[:, None] * z",
        "(table[:, None, None] * z[:, None] * z).reshape(-1)[-1]",
        "(z[:, None, None] * z[:, None] * table).reshape(-1)[::-1][5]",
        "concatenate([z, z, z, z, z, table])[-1]",
    ] {
        on_every_device(text, |formula, case| {
            // Each size follows a small call, whose plan must not be taken to serve it.
            for length in [1000, 1 << 31, 1 << 32, (1 << 32) + 1, 1 << 61, 1 << 62] {
                match formula.call().input("table", &table).input("z", repeated(&[length])).eval() {
                    Ok(result) => assert!(result.bytes().iter().all(|&byte| byte == 1), "{case} with {length}"),
                    Err(error) => assert!(!matches!(error, Error::Bug(_)), "{case} with {length}: {error}"),
                }
            }
        });
    }
}

#[test]
fn any_byte_gives_a_valid_bool() {
    let bytes: Vec<u8> = (0..=255).collect();
    for text in ["x", "x[::-1][::-1]", "x | x", "~~x"] {
        on_every_device(text, |formula, case| {
            let x = View::from_bytes(&bytes, ArrayInfo::contiguous(DType::Bool, &[256], 0)).unwrap();
            let result = formula.call().input("x", x).eval().unwrap();
            assert!(result.bytes().iter().copied().eq(bytes.iter().map(|&byte| byte.min(1))), "{case}");
        });
    }
}

#[test]
fn interleaved_outs_keep_what_a_program_reads_of_them() -> Result<(), uir::Failure> {
    let text = "%a = buffer 2 dtype=i32 slot=0\n%b = buffer 2 dtype=i32 slot=1\n%x = load %a\n%y = load %b\n\
                %sum = add %x %y\n%s = store %a %sum\n%t = store %b %x\n%a1 = after %a %s\n%b1 = after %b %t";
    let (formula, _) = uir::formula(&Module::parse(text.as_bytes())?, Source::formula(text), &Options::default())?;
    let mut both = Array1::from(vec![1, 10, 2, 20]);
    let (a, b) = both.multi_slice_mut((s![..;2], s![1..;2]));
    formula.call().out(a).out(b).run()?;
    assert_eq!(both.to_vec(), [11, 1, 22, 2]);
    Ok(())
}

#[test]
fn a_call_that_describes_no_arrays_is_refused() -> Result<()> {
    let (formula, vector) = (Formula::new("x + 1")?, ArrayInfo::contiguous(DType::F32, &[8], 0));
    for array in [
        ArrayInfo { strides: Default::default(), ..vector.clone() },
        ArrayInfo { dtype: DType::Index, ..vector },
        ArrayInfo::contiguous(DType::F32, &[usize::MAX, 2], 0),
    ] {
        let route = Route { device: Device::Cpu, ..Route::default() };
        let outcome = formula.prepare(&mut Call::new([Argument::Array(array)]), route).map(drop);
        assert_matches!(outcome, Err(Error::Input(_) | Error::OutOfMemory(_)), "{outcome:?}");
    }
    Ok(())
}
