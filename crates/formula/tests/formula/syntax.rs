use miniptx_formula::{Module, parse, print_tokens};

/// The tree on one line, with each node's depth before it.
fn outline(text: &str) -> String {
    let tree = Module::parse(text).unwrap().tree();
    let node = |line: &str| format!("{}{}", (line.len() - line.trim_start().len()) / 2, line.trim_start());
    tree.lines().map(node).collect::<Vec<_>>().join(" ")
}

fn inputs(text: &str, entry: Option<&str>) -> String {
    let formula = Module::parse(text).unwrap().formula(entry).unwrap();
    let names = formula.inputs().iter().map(|input| format!("{}{}", input.name, if input.optional { "?" } else { "" }));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_tree_has_one_node_a_line() {
    let tree = "Binary(*)\n  Variable(x)\n  Binary(+)\n    Number(2)\n    Number(3)\n";
    assert_eq!(parse("x * (2 + 3)").unwrap().tree(), tree);
}

#[test]
fn tokens_show_the_layout() {
    let tokens = print_tokens("if a:\n  b += 1.5").unwrap();
    let kinds: Vec<_> = tokens.lines().map(|line| &line[10..]).collect();
    let expected = "If(if) Name(a) Colon(:) Newline Indent Name(b) Update(+=) Number(1.5) Newline Dedent End";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn operators_bind_as_in_python() {
    for (bare, bracketed) in [
        ("-x ** -2 + 2 ** x ** 2", "(-(x ** (-2))) + (2 ** (x ** 2))"),
        ("a - b - c * d / e // f % g @ h", "(a - b) - (((((c * d) / e) // f) % g) @ h)"),
        ("a | b ^ c & d << e + f", "a | (b ^ (c & (d << (e + f))))"),
        ("not a < b | c and d or e", "((not (a < (b | c))) and d) or e"),
        ("a if b else c if d or e else f", "a if b else (c if (d or e) else f)"),
        ("~-a.T[0] ** b * c", "(~(-(((a.T)[0]) ** b))) * c"),
        ("a[:, :-1, ::, 1:,]", "a[None:None, None:(-1), None:None:None, 1:None]"),
        ("2 ** -a * b", "(2 ** (-a)) * b"),
        ("lambda x: x if c else y, 2", "((lambda x: (x if c else y)), 2)"),
    ] {
        assert_eq!(outline(bare), outline(bracketed), "{bare}");
    }
    assert_eq!(outline("a < b <= c"), "0Compare(<, <=) 1Variable(a) 1Variable(b) 1Variable(c)");
}

#[test]
fn text_as_people_save_it_means_the_same() {
    let clean = "def f(x):\n    y = x + 1\n    return y\nf(a)\n";
    let indented = format!("\n{}", clean.lines().map(|line| format!("\t{line}\n")).collect::<String>());
    for variant in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "  # note\n\n   \n"),
        clean.replace("    ", "\t"),
        clean.replace(" + ", " + \\\n"),
        clean.replace("\n    return", "; return"),
        clean.replace("def", "import numpy as np\n@miniptx.jit\ndef").replace(":\n", ":\n    '''Adds\none.'''\n"),
        clean.trim_end().into(),
        indented,
    ] {
        assert_eq!(outline(&variant), outline(clean), "{variant:?}");
    }
}

#[test]
fn inputs_are_the_names_read_before_they_are_set() {
    for (text, expected) in [
        ("b * a + b", "b a"),
        ("x = x + 1; y = 2; x * y", "x"),
        ("gamma * sum(sum) + e * np.e * pi", "gamma sum e pi?"),
        ("`unit price` * `yield` + µ", "unit price yield µ"),
        ("x.astype(f32) + sum(u8, dtype=f64)", "x u8"),
        ("if c: y = 1\nelse: y = 2\ny", "c"),
        ("if c: y = 1\ny", "c y?"),
        ("if c: y = 1\nelse: y += 1\ny", "c y"),
        ("for i in range(n): s += i\ns", "n s"),
        ("def f(x): return g(x) * k\ndef g(x): return x + j\ndef idle(): return z\nf(a)", "k j a"),
        ("def f(x): return x * k\nk = 2\nf(a)", "a"),
        ("def f(x, w=d): return (lambda t: t + x + u)(w)\nf(1)", "d u"),
        ("from math import e, sqrt as root\nroot(e * x)", "x"),
    ] {
        assert_eq!(inputs(text, None), expected, "{text}");
    }
    assert_eq!(inputs("k = 2\ndef f(x, n=3): return x * k * g\nf(q)", Some("f")), "x n? g");
}

#[test]
fn a_module_tells_of_its_functions() {
    let module =
        Module::parse("def f(x: f32[n]): return g(x)\ndef g(x): return x\nh = lambda: 1\nf(a) + f(b)").unwrap();
    let functions: Vec<_> =
        module.functions().into_iter().map(|function| (function.name, function.annotated)).collect();
    assert_eq!(functions, [("f".into(), true), ("g".into(), false), ("h".into(), true)]);
    assert_eq!(module.formula(None).unwrap().called_functions(), ["f"]);
    assert_eq!(module.formula(Some("f")).unwrap().inputs()[0].annotation.as_deref(), Some("f32[n]"));
    assert_eq!(module.formula(Some("ff")).unwrap_err().mend.as_deref(), Some("did you mean `f`?"));
}

#[test]
fn a_diagnostic_marks_its_place() {
    let text = "\u{feff}é = 1\r\né + sqr(x)";
    let error = parse(text).unwrap_err();
    let expected = "there is no function `sqr` [unknown-function]\n --> f.mptx:2:5\n  |\n2 | é + sqr(x)\n  |     ^^^\n  \
                    |\n  = help: did you mean `sqrt`?";
    assert_eq!(error.render(text, "f.mptx"), expected);
}

#[test]
fn likely_mistakes_get_their_mends() {
    for (text, mend) in [
        ("x^2", "`x**2`"),
        ("x > 0 & x < 1", "(a > 0) & (b > 0)"),
        ("(x > 0) + (x < 1)", "`a | b`"),
        ("i == 1 | i == 2", "(a > 0) | (b > 0)"),
        ("(y := x) * y", "statement of its own"),
        ("x in x", "isin("),
        ("np.linalg.nrom(x)", "`norm`"),
        ("x && y", "`and`"),
        ("a(x + 1)", "`a * (...)`"),
        ("ln(x)", "`log`"),
        ("Arcsine(x)", "`arcsin`"),
        ("2e3x", "`2e3*x`"),
        ("1e5j", "imaginary"),
        ("lambda * x", "`lambda`"),
        ("2 * yield", "`yield`"),
        ("unit price", "backticks"),
        ("x − 1", "`-`"),
        ("x.sqrt()", "`sqrt(x)`"),
        ("x.shap", "`shape`"),
        ("sum(x, keepdim=True)", "`keepdims`"),
        ("x[x > 0]", "`where("),
        ("np.max(x, 0)", "`max(x, axis=0)` for an axis, or `maximum(x, 0)`"),
        ("a * 2\n+ b", "parentheses"),
    ] {
        let error = crate::lowered(text, "").unwrap_err();
        assert!(error.mend.as_ref().is_some_and(|given| given.contains(mend)), "{text}: {error:?}");
    }
}
