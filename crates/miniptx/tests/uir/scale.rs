//! Large files: what they cost is counted in nodes and bytes, never timed.

use std::assert_matches;

use miniptx::uir::{self, Goal, Module, Verdict};
use miniptx::{Options, Target};
use miniptx_ir::Storage;

use crate::{on, outputs, rendered_outputs};

const TARGETS: [Target; 4] =
    [Target::Interpreter, Target::C, Target::Gpu { arch: 89 }, Target::Cpu { vector_bytes: 32 }];

const LOADED: &str = "%m = buffer 4 dtype=i32 slot=0 data=[3 1 4 1]\n%cell = shrink %m 0 shape=[]\n%x0 = load %cell\n";

/// `count` copies of `template`, in which `K` counts from 1 and `J` is one less.
fn repeated(template: &str, count: usize) -> String {
    (1..=count).map(|k| template.replace('K', &k.to_string()).replace('J', &(k - 1).to_string())).collect()
}

#[test]
fn a_matrix_product_never_holds_its_cube() {
    let text = "%a = buffer 65536 dtype=f32 slot=0\n%b = buffer 65536 dtype=f32 slot=1\n%x = load %a\n%y = load %b
        %mk = reshape %x shape=[256 256 1]\n%km = permute %mk order=[1 0 2]\n%kn = reshape %y shape=[256 1 256]
        %left = expand %km shape=[256 256 256]\n%right = expand %kn shape=[256 256 256]\n%cube = mul %left %right
        %c = reduce %cube op=add\n%flat = reshape %c shape=[65536]\n%put = store %a %flat\n%a1 = after %a %put
        %peak = reduce %cube op=max pop=3\n%ok = assert %peak 0.0\n%same = assert %c %c";
    let module = Module::parse(text.as_bytes()).unwrap();
    for target in TARGETS {
        let program = module.lower(Goal::Both).unwrap().program;
        let plan = miniptx_schedule::compile(program, &Options::default().for_target(target)).unwrap();
        let scratch = plan.buffers.iter().filter(|buffer| buffer.storage == Storage::Scratch);
        let sizes =
            scratch.map(|buffer| buffer.shape.iter().map(|&size| plan.graph.as_int(size).unwrap()).product::<i128>());
        assert!(sizes.sum::<i128>() <= 4 * 65536, "{target:?}");
    }
}

#[test]
fn long_files_make_linearly_many_nodes() {
    let versions = "%lK = load %xJ\n%dK = add %lK %lK\n%sK = store %xJ %dK\n%xK = after %xJ %sK\n";
    let moves = "%aK = reshape %xJ shape=[2 2]\n%bK = permute %aK order=[1 0]\n%cK = reshape %bK shape=[4]\n\
        %pK = pad %cK pads=[1 0]\n%qK = shrink %pK 0 shape=[4]\n%xK = add %qK %xJ\n";
    let chains = [
        (LOADED, "%yK = mul %xJ %xJ\n%xK = xor %yK K\n%okK = assert %xK %xK\n", "%last = stage %xN"),
        ("%x0 = buffer 4 dtype=i32 slot=0\n", versions, "%last = load %xN"),
        ("%m = buffer 4 dtype=i32 slot=0\n%x0 = load %m\n", moves, "%last = stage %xN"),
        ("%x0 = param 0 dtype=i32\n", "%pK = param K dtype=i32\n%xK = add %xJ %pK\n", "%last = const 1"),
        ("%p = param 0 dtype=i32\n%x0 = mul %p %p\n", "%aK = xor %p K\n%xK = call %xJ %aK\n", "%last = call %xN 1"),
    ];
    for (head, link, tail) in chains {
        let [short, long] = [500, 2000].map(|count| {
            let tail = tail.replace('N', &count.to_string());
            let text = format!("{head}{}{tail}\n%u = mul %last %last\n%end = assert %last %u", repeated(link, count));
            let program = Module::parse(text.as_bytes()).unwrap().lower(Goal::Both).unwrap().program;
            let plan = miniptx_schedule::compile(program, &Options::default().for_target(Target::Interpreter));
            plan.unwrap().graph.node_count()
        });
        assert!(long <= 5 * short, "{link}: {short} nodes, then {long}");
    }
}

/// Stores `%fN` of the loaded value, where each `%fK` is made of `%fJ` by `link`.
fn tower(base: &str, link: &str, height: usize) -> String {
    let params = "%p = param 0 dtype=i32\n%q = param 1 dtype=i32\n";
    let call = format!("%r = call %f{height} %x0 5\n%put = store %cell %r\n%m1 = after %m %put\n");
    format!("{LOADED}{params}{base}\n{}{call}", repeated(link, height))
}

#[test]
fn calls_that_double_at_each_level_stay_small() {
    let squares = |x: i32, _| x.wrapping_mul(x) ^ 7;
    let twice = "%gK = call %fJ %p\n%fK = call %fJ %gK\n";
    let towers = [
        (tower("%s = mul %p %p\n%f0 = xor %s 7", twice, 12), (0..1 << 12).fold(3, squares)),
        (tower("%f0 = add %p 1", twice, 30), 3 + (1 << 30)),
        (tower("%f0 = xor %p %q", "%gK = call %fJ %p %q\n%hK = call %fJ %q %p\n%fK = max %gK %hK\n", 100), 3 ^ 5),
    ];
    for (text, wanted) in towers {
        let module = Module::parse(text.as_bytes()).unwrap();
        assert!(uir::render(&module, &Options::default()).unwrap().len() < 10_000);
        let wanted = [wanted as u32, 1, 4, 1];
        assert_eq!(outputs(&module, &Options::default()), wanted);
        assert_eq!(rendered_outputs(&[module]), [wanted]);
    }
}

#[test]
fn an_error_deep_in_routines_is_reported() {
    let text = tower("%s = add %p -1\n%f0 = div %s %p", "%gK = call %fJ %p\n%fK = call %fJ %gK\n", 12);
    let module = Module::parse(text.as_bytes()).unwrap();
    let verdict = uir::run(&module, Goal::Both, &on("interp")).unwrap().verdict;
    assert_matches!(verdict, Verdict::Invalid(invalid) if invalid.message.starts_with("%r: a div"));
}

#[test]
fn nothing_long_runs_after_a_failure() {
    let loops = "%i = range 2147483647\n%j = range 2147483647\n%q = div %j %i\n%put = store %cell %q
        %ej = end %put %j\n%ei = end %ej %i\n%m1 = after %m %ei\n%all = load %m1\n%second = assert %all %all";
    for (first, is_false) in [("%first = assert %x0 0", true), ("", false)] {
        let text = format!("{LOADED}{first}\n{loops}");
        let module = Module::parse(text.as_bytes()).unwrap();
        let verdict = uir::run(&module, Goal::Verdict, &Options::default()).unwrap().verdict;
        assert!(if is_false {
            verdict == Verdict::AssertFailed("first")
        } else {
            matches!(verdict, Verdict::Invalid(_))
        });
    }
}
