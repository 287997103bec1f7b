use std::error::Error;

use miniptx::cudarc::driver::CudaContext;
use miniptx::{Formula, Gpu};

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cudarc_buffers() -> Result<(), Box<dyn Error>> {
    Gpu::get(0)?;
    let context = CudaContext::new(0)?;
    for stream in [context.default_stream(), context.new_stream()?] {
        let x = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        let scaled = Formula::new("x * k")?.call_on(&stream).input("x", &x).number("k", 2).eval::<f32>()?;
        assert_eq!(stream.clone_dtoh(&scaled)?, [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);

        let (sums, mut out) = (Formula::new("sum(x, axis=0)")?, stream.alloc_zeros::<f64>(3)?);
        sums.call_on(&stream).shaped_input("x", &x, &[2, 3]).out(&mut out, &[3]).run::<f64>()?;
        assert_eq!(stream.clone_dtoh(&out)?, [5.0, 7.0, 9.0]);

        assert!(sums.call_on(&stream).shaped_input("x", &x, &[2, 4]).eval::<f32>().is_err());
        assert!(sums.call_on(&stream).input("x", &x).eval::<u8>().is_err());
    }
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_buffer_of_another_stream_may_be_dropped_while_its_kernel_waits() -> Result<(), Box<dyn Error>> {
    const LENGTH: usize = 1 << 16;
    Gpu::get(0)?;
    let context = CudaContext::new(0)?;
    let (owner, user) = (context.new_stream()?, context.new_stream()?);
    let (slow, double) = (Formula::new("sum(sin(x[:, None] * x), axis=1)")?, Formula::new("x * 2")?);
    let busy = user.clone_htod(&vec![0.5f32; LENGTH])?;
    for _ in 0..3 {
        let x = owner.clone_htod(&vec![3.0f32; LENGTH])?;
        let _delay = slow.call_on(&user).input("x", &busy).eval::<f32>()?;
        let doubled = double.call_on(&user).input("x", &x).eval::<f32>()?;
        drop(x);
        let _reused = owner.alloc_zeros::<f32>(LENGTH)?;
        assert!(owner.clone_dtoh(&doubled)?.iter().all(|&value| value == 6.0));
    }
    let none = busy.slice(..0);
    assert_eq!(double.call_on(&user).input("x", &none).eval::<f32>()?.len(), 0);
    Ok(())
}
