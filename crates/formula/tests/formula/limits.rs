use miniptx_formula::{MAX_NESTING, MAX_TEXT_BYTES, Module};

use crate::lowered;

/// Runs `work` with the stack that musl gives a thread.
fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

fn nested(open: &str, close: &str, depth: usize) -> String {
    format!("{}x{}", open.repeat(depth), close.repeat(depth))
}

fn blocks(header: &str, depth: usize) -> String {
    let headers: String = (0..depth).map(|level| format!("{}{header}\n", " ".repeat(level))).collect();
    format!("y = x\n{headers}{}y = y + 1\ny", " ".repeat(depth))
}

fn refusal(text: &str) -> String {
    let error = lowered(text, "").map(drop).unwrap_err();
    assert!(error.render(text, "f").len() < 1000);
    error.code.clone()
}

#[test]
fn nesting_works_up_to_its_limit() {
    on_a_small_stack(|| {
        let forms = [("(", ")"), ("sin(", ")"), ("-(", ")"), ("1 + x * (", ")"), ("-", ""), ("x ** ", ""), ("", ".T")];
        for (open, close) in forms.into_iter().chain([("x if x > 0 else ", ""), ("x or x and x < x + x * (", ")")]) {
            for depth in [10, 20, 40, 47, MAX_NESTING] {
                lowered(&nested(open, close, depth), "").unwrap();
            }
            assert_eq!(refusal(&nested(open, close, MAX_NESTING + 1)), "too-deep", "{open}x{close}");
        }
        lowered(&blocks("if x > 0:", MAX_NESTING), "").unwrap();
        for depth in [20, 45, 100] {
            lowered(&blocks("for _ in range(2):", depth), "").unwrap();
        }
        assert_eq!(refusal(&blocks("for _ in range(2):", 101)), "too-deep");
        assert_eq!(refusal(&blocks("if x > 0:", MAX_NESTING + 1)), "too-deep");
    });
}

#[test]
fn long_formulas_are_ordinary() {
    on_a_small_stack(|| {
        let sum = (0..100_000).map(|term| format!("v{}", term % 5000)).collect::<Vec<_>>().join(" + ");
        assert!(lowered(&sum, "").unwrap().graph.node_count() > 100_000);
        assert!(Module::parse(&sum).unwrap().tree().len() < 100 * 200_000);

        let doubled: String = (0..300).map(|k| format!("x{} = x{k} + x{k}\n", k + 1)).collect();
        assert!(lowered(&format!("{doubled}x300"), "").unwrap().graph.node_count() < 350);
        let exits: String = (0..5000).map(|k| format!("  if y < {k}: break\n  y = y * x\n")).collect();
        lowered(&format!("y = x\nfor _ in range(3):\n{exits}y"), "").unwrap();
        let arms: String = (1..3000).map(|k| format!("elif x < {k}: y = {k}\n")).collect();
        lowered(&format!("y = 0\nif x < 0: y = x\n{arms}y"), "").unwrap();
    });
}

#[test]
fn recursion_ends_or_is_refused() {
    on_a_small_stack(|| {
        let fib = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n";
        let program = lowered(&format!("{fib}fib(80)"), "").unwrap();
        let stored = program.graph.access(program.roots()[0]).unwrap().value.unwrap();
        assert_eq!(program.graph.as_int(stored), Some(23_416_728_348_467_685));
        lowered("def f(n, x):\n  if n == 0:\n    return x\n  return 1 + sin(f(n - 1, x))\nf(1500, x)", "").unwrap();
        assert_eq!(refusal(&format!("{fib}fib(x)")), "recursion");
        assert_eq!(refusal("def f(x):\n  for i in range(2): x = f(x)\nf(x)"), "recursion");
        let loops: String = (1..10).map(|level| format!("{}while x:\n", " ".repeat(level))).collect();
        assert_eq!(refusal(&format!("def f(x):\n{loops}{}x = f(x)\nf(x)", " ".repeat(10))), "too-deep");
        assert_eq!(
            refusal(&format!("def f(x): return {}\nf(x)", nested("-(", ")", 900).replace('x', "f(x + 1)"))),
            "too-deep"
        );
    });
}

#[test]
fn what_is_too_large_is_refused_by_name() {
    assert_eq!(refusal(&" ".repeat(MAX_TEXT_BYTES + 1)), "too-long");
    assert_eq!(refusal(&format!("x[{}]", "None, ".repeat(64))), "rank");
    assert_eq!(refusal(&format!("t = x\n{}t", "t = t, t\n".repeat(40))), "too-large");
    assert_eq!(refusal("9 ** 9 ** 9"), "overflow");
    assert_eq!(refusal(&"9".repeat(1_000_000)), "overflow");
    assert_eq!(refusal("sum(zeros((2**40, 2**40)))"), "shape");
    let grow =
        format!("def f(n, x): return {} if n == 0 else f(n - 1, f(n - 1, x))\nf(40, x)", "x + ".repeat(500) + "1");
    assert_eq!(refusal(&grow), "too-large");
    assert_eq!(refusal("def f(n, x): return tan(x) if n == 0 else f(n - 1, f(n - 1, x))\nf(17, x)"), "too-large");
}
