//! A front end for postfix notation, in which `x 2 3 + *` is `x * (2 + 3)`. It needs no library: it prints IR text.
//!
//! ```sh
//! rustc --edition 2024 -O postfix.rs
//! miniptx eval --frontend ./postfix "x 2 3 + *" x=data.npy
//! ```
//!
//! Everything is computed in `f64`. The arrays have one shape, and the operators are `+ - * /`, `sqrt` and `exp`.

use std::process::ExitCode;

/// What is wrong with the program: a code, a message, and the bytes that it is about.
struct Mistake(&'static str, String, usize, usize);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let text = match &arguments[..] {
        [emit, version, file, ..] if emit == "--emit=ir" && version == "--ir-version=1.0" => {
            std::fs::read_to_string(file).map_err(|error| error.to_string())
        }
        _ => Err("usage: postfix --emit=ir --ir-version=1.0 FILE [NAME:TYPE...]".into()),
    };
    match text.map(|text| translate(&text, &arguments[3..])) {
        Ok(Ok(ir)) => {
            print!("{ir}");
            ExitCode::SUCCESS
        }
        Ok(Err(Mistake(code, message, start, end))) => {
            eprintln!(r#"{{"code": "{code}", "message": "{message}", "start": {start}, "end": {end}}}"#);
            ExitCode::from(1)
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::from(2)
        }
    }
}

fn translate(text: &str, inputs: &[String]) -> Result<String, Mistake> {
    let inputs: Vec<(&str, &str)> = inputs.iter().filter_map(|word| word.rsplit_once(':')).collect();
    let sizes = inputs.iter().find_map(|(_, ty)| ty.split_once('[')).map_or("]", |(_, sizes)| sizes);
    let extents: Vec<String> =
        sizes.trim_end_matches(']').split_terminator(',').map(|n| format!("index({n})")).collect();
    let (mut header, mut body, shape) = ("miniptx-ir 1.0\n".to_owned(), String::new(), extents.join(", "));

    // An array is an expression in its axes, which are numbered from the last.
    let mut position = String::new();
    for (axis, extent) in extents.iter().rev().enumerate().rev() {
        body += &format!("%axis{axis}: index = axis.{axis} {extent}\n");
        position += &format!(", %axis{axis}");
    }
    body += &format!("buffer 0 \"result\" f64 [{shape}] result\n");
    let mut buffers = 1..;
    for (number, &(_, ty)) in inputs.iter().enumerate() {
        match ty.split_once('[') {
            Some((element, own)) if own == sizes => {
                let buffer = buffers.next().expect("numbers do not end");
                header += &format!("argument array {element} [{sizes}\n");
                body += &format!("buffer {buffer} \"input\" {element} [{shape}] argument.{number}\n");
                body += &format!("%input{number}: {element} = load.{buffer} start, true{position}\n");
            }
            Some(_) => return Err(Mistake("shape", "the arrays differ in shape".into(), 0, text.len())),
            None => {
                let element = if ty == "int" { "i64" } else { "f64" };
                header += &format!("argument number {element}(0)\n");
                body += &format!("%input{number}: {element} = param.number.{number}\n");
            }
        }
    }

    let mut stack = Vec::new();
    for word in text.trim_start_matches('\u{feff}').split_whitespace() {
        let start = text.substr_range(word).expect("a word is part of its text").start;
        let end = start + word.len();
        let (op, arity) = match word {
            "+" => ("add".into(), 2),
            "-" => ("sub".into(), 2),
            "*" => ("mul".into(), 2),
            "/" => ("div".into(), 2),
            "sqrt" => ("sqrt".into(), 1),
            "exp" => ("math.exp".into(), 1),
            _ => match (inputs.iter().position(|&(name, _)| name == word), word.parse::<f64>()) {
                (Some(number), _) => (format!("cast %input{number}"), 0),
                (None, Ok(value)) => {
                    stack.push(format!("f64({value:?})"));
                    continue;
                }
                _ => return Err(Mistake("missing-input", "this is no input, number or operator".into(), start, end)),
            },
        };
        let Some(first) = stack.len().checked_sub(arity) else {
            return Err(Mistake("syntax", format!("`{word}` needs {arity} value(s) before it"), start, end));
        };
        body += &format!("%{start}: f64 = {op} {} at {start}..{end}\n", stack.split_off(first).join(", "));
        stack.push(format!("%{start}"));
    }
    let [result] = &stack[..] else {
        return Err(Mistake("no-result", format!("{} values are left, not one", stack.len()), 0, text.len()));
    };
    body += &format!("%store: void = store.0 start, true, {result}{position}\n");
    Ok(format!("{header}{body}step {{\n  nest [{shape}] %store\n}}\nresults [0]\n"))
}
