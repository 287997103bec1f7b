//! Plans for [`Target::C`](miniptx_ir::Target::C) as C11 that has no undefined behaviour and keeps every bit.

mod arithmetic;
mod body;
mod debug;
mod expression;
mod file;
mod helpers;
mod names;
mod standalone;
mod uses;

use miniptx_ir::{BufferId, DType, Id, Inst, Kernel, Op, Parameter, Plan, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use self::body::Body;
pub use self::debug::lines;
use self::expression::{Expr, type_name};
use self::file::{File, Function};
pub use self::standalone::standalone;

/// One `void NAME(const uint64_t *words, int64_t group)` for each kernel, whose words are its parameters.
///
/// Arrays of different types may be the same memory, so this text wants `-fno-strict-aliasing`.
pub fn kernels(plan: &Plan) -> String {
    let mut file = File::default();
    for kernel in plan.work() {
        let mut function = Function::of(plan);
        let [words, group] = ["words", "group"].map(|name| Expr::atom(function.names.like(name)));
        let mut values = FxHashMap::default();
        for (position, &parameter) in kernel.code.parameters.iter().enumerate() {
            let word = words.subscript(&Expr::atom(position.to_string()));
            let (declaration, value) = match parameter {
                Parameter::Buffer { buffer, .. } => {
                    // Any nonzero byte is true, which C's `bool` does not allow for.
                    let dtype = Some(plan[buffer].dtype).filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::U8);
                    let name = function.name_buffer(buffer, &plan[buffer].name, dtype);
                    (format!("{} *{name}", type_name(dtype)), word.prefix("(void *)(uintptr_t)"))
                }
                Parameter::Value(id) => {
                    let (dtype, name) = (plan.graph.dtype(id), function.names.numbered("p"));
                    let bits = DType::int(dtype.size(), false);
                    values.insert(id, Expr::atom(&name));
                    (format!("{} {name}", type_name(dtype)), file.helpers.bitcast(bits, dtype, word.cast(bits)))
                }
            };
            function.line(format!("{declaration} = {value};"));
        }
        print_kernel(plan, kernel, (&mut file, &mut function), values, &group);
        let parameters = [format!("const uint64_t *{words}"), format!("int64_t {group}")];
        file.definitions.push(function.finish(&format!("void {}", symbol(kernel)), &parameters));
    }
    file.finish()
}

/// What [`kernels`] calls a kernel's function.
pub fn symbol(kernel: &Kernel) -> String {
    format!("miniptx_{}", kernel.name)
}

/// A whole plan of constant sizes as `void kernel(...)`, with a plain pointer for each of its first `pointers`
/// arguments. Its other arguments become arrays of its own, which start as zeros.
pub fn in_place(plan: &Plan, pointers: usize) -> String {
    /// All arrays on the stack together take at most this many bytes; the rest are static.
    const STACK: usize = 256 << 10;
    let (mut file, mut function) = (File::default(), Function::of(plan));
    let (used, mut parameters, mut stack) = (used_buffers(plan), Vec::new(), 0);
    let mut locals = Vec::new();
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        let is_parameter = matches!(buffer.storage, Storage::Argument(position) if (position as usize) < pointers);
        if is_parameter || used.contains(&id) && !matches!(buffer.storage, Storage::Shared | Storage::Private) {
            let name = function.name_buffer(id, &buffer.name, buffer.dtype);
            if is_parameter {
                parameters.push(format!("{} *{name}", type_name(buffer.dtype)));
            } else {
                locals.push((name, buffer));
            }
        }
    }
    for (name, buffer) in locals {
        let (bytes, element) = (crate::local_bytes(&plan.graph, buffer), type_name(buffer.dtype));
        let (len, is_zeroed) = (bytes / buffer.dtype.size(), matches!(buffer.storage, Storage::Argument(_)));
        if stack + bytes <= STACK {
            stack += bytes;
            function.line(format!("{element} {name}[{len}]{};", if is_zeroed { " = {0}" } else { "" }));
        } else if is_zeroed {
            // Assigning a struct clears it again for each call, with neither a loop nor a library.
            let [storage, zeros] = ["storage", "zeros"].map(|stem| function.names.numbered(stem));
            function.line(format!("static struct {{ {element} at[{len}]; }} {storage}, {zeros};"));
            function.line(format!("{storage} = {zeros};"));
            function.line(format!("{element} *{name} = {storage}.at;"));
        } else {
            function.line(format!("static {element} {name}[{len}];"));
        }
    }
    for kernel in plan.work() {
        let groups = Expr::literal(plan.graph.as_const(kernel.groups).expect("every size is constant"));
        print_launch(plan, kernel, (&mut file, &mut function), FxHashMap::default(), &groups);
    }
    file.definitions.push(function.finish("void kernel", &parameters));
    file.finish()
}

fn used_buffers(plan: &Plan) -> FxHashSet<BufferId> {
    let parameters = plan.work().into_iter().flat_map(|kernel| &kernel.code.parameters);
    let buffer = |parameter: &Parameter| match *parameter {
        Parameter::Buffer { buffer, .. } => Some(buffer),
        Parameter::Value(_) => None,
    };
    parameters.filter_map(buffer).collect()
}

type Output<'a> = (&'a mut File, &'a mut Function);

/// All the groups of a kernel, one after the other.
fn print_launch(plan: &Plan, kernel: &Kernel, (file, function): Output, values: FxHashMap<Id, Expr>, groups: &Expr) {
    if plan.graph.as_int(kernel.groups) == Some(1) {
        return print_kernel(plan, kernel, (file, function), values, &Expr::atom("0"));
    }
    let group = function.open_for(DType::Index, groups);
    print_kernel(plan, kernel, (file, function), values, &Expr::atom(&group));
    function.close_for(&group);
}

/// One group of a kernel, whose value parameters are in `values`.
fn print_kernel(plan: &Plan, kernel: &Kernel, (file, function): Output, mut values: FxHashMap<Id, Expr>, group: &Expr) {
    let graph = &plan.graph;
    kernel.code.routines.iter().for_each(|routine| Body::define(plan, file, routine));
    for &id in &kernel.code.locals {
        let buffer = &plan[id];
        let (name, bytes) = (function.name_buffer(id, &buffer.name, buffer.dtype), crate::local_bytes(graph, buffer));
        function.line(format!("{} {name}[{}];", type_name(buffer.dtype), bytes / buffer.dtype.size()));
    }
    Inst::visit_all(&kernel.code.body, &mut |inst| {
        if graph.op(inst.node()) == Op::Group {
            values.insert(inst.node(), group.cast(graph.dtype(inst.node())));
        }
    });
    let mut body = Body::new(graph, file, function);
    body.values = values;
    kernel.code.with_room(|| body.print(&kernel.code.body, &[]));
}
