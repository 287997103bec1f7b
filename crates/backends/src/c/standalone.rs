//! A formula's plan as one function that a C program can call.

use miniptx_ir::{
    Buffer, BufferId, DType, Graph, Id, Ids, Inst, Kernel, Kind, Op, Parameter, Plan, Step, Storage, Symbol,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Body;
use super::expression::{Expr, type_name};
use super::file::{File, Function};
use super::{print_launch, used_buffers};

/// `int formula(...)` for dense row-major arrays, under a comment that describes its parameters. `inputs` names the
/// call's arguments.
pub fn standalone(plan: &Plan, inputs: &[impl AsRef<str>]) -> String {
    let (function, (file, symbols, parameters, notes)) = (Function::of(plan), Default::default());
    let argument = |(id, buffer): (BufferId, &Buffer)| match buffer.storage {
        Storage::Argument(position) => Some((position, id)),
        _ => None,
    };
    let (graph, arguments) =
        (plan.graph.clone(), (0..).map(BufferId).zip(&plan.buffers).filter_map(argument).collect());
    let mut printer = Printer { plan, graph, arguments, file, function, symbols, parameters, notes };
    printer.declare_parameters(inputs);
    printer.test_guards();
    let (freed, faults) = printer.allocate();
    printer.steps(&plan.steps, 0);
    if !freed.is_empty() {
        printer.function.line(freed);
    }
    let trapped = faults.as_ref().map_or("0".into(), |faults| format!("{faults}[0] != 0"));
    printer.function.line(format!("return {trapped};"));

    let Printer { mut file, function, parameters, mut notes, .. } = printer;
    notes.extend(["".into(), "Arrays are dense, and the results may overlap nothing. It returns".into()]);
    notes.push("   0  when the results are ready".into());
    notes.extend(faults.map(|_| "   1  after a trap, such as an integer overflow".into()));
    notes.push("  -1  for sizes or plain integers that it was not compiled for, or too little memory".into());
    let comment: String = notes.iter().map(|note| format!(" * {note}").trim_end().to_owned() + "\n").collect();
    file.definitions.push(format!("/*\n{comment} */\n{}", function.finish("int formula", &parameters)));
    file.finish()
}

struct Printer<'p> {
    plan: &'p Plan,
    /// The plan's, with the nodes that [`Printer::for_dense_arrays`] adds.
    graph: Graph,
    /// The buffer of each array, by its position in the call.
    arguments: FxHashMap<u32, BufferId>,
    file: File,
    function: Function,
    symbols: FxHashMap<Symbol, Expr>,
    parameters: Vec<String>,
    notes: Vec<String>,
}

impl Printer<'_> {
    /// The inputs, the results, then the sizes.
    fn declare_parameters(&mut self, inputs: &[impl AsRef<str>]) {
        let plan = self.plan;
        let mut arrays = Vec::new();
        for (position, input) in (0..).zip(inputs) {
            if let Some(&id) = self.arguments.get(&position) {
                let buffer = &plan[id];
                let name = self.function.name_buffer(id, input.as_ref(), buffer.dtype);
                self.parameters.push(format!("const {} *{name}", type_name(buffer.dtype)));
                arrays.push((name, buffer, "input"));
            } else if let miniptx_ir::Argument::Number(number) = plan.sample.call.arguments[position as usize] {
                let name = self.function.names.like(input.as_ref());
                self.parameters.push(format!("{} {name}", type_name(number.dtype)));
                self.notes.push(format!("{name}: input, a number"));
                self.symbols.insert(Symbol::Number(position), Expr::atom(name));
            }
        }
        for &id in &plan.results {
            let name = self.function.name_buffer(id, &plan[id].name, plan[id].dtype);
            self.parameters.push(format!("{} *restrict {name}", type_name(plan[id].dtype)));
            arrays.push((name, &plan[id], "result"));
        }
        let extents = arrays.iter().filter(|array| array.2 == "input").flat_map(|array| &array.1.shape);
        let mut sizes: Vec<Symbol> = Vec::new();
        for &extent in extents {
            match self.graph.op(extent) {
                Op::Param(symbol) if !sizes.contains(&symbol) => sizes.push(symbol),
                _ => {}
            }
        }
        for &symbol in &sizes {
            let names = &mut self.function.names;
            let name = if sizes.len() == 1 { names.like("n") } else { names.numbered("n") };
            self.parameters.push(format!("int64_t {name}"));
            self.symbols.insert(symbol, Expr::atom(name));
        }
        for (name, buffer, role) in arrays {
            let shape: String = buffer.shape.iter().map(|&extent| format!("[{}]", self.describe(extent))).collect();
            let mut note = format!("{name}: {role}, {}{shape}", buffer.dtype);
            if role == "result" && buffer.shape.len() > 1 {
                let strides: Vec<String> = buffer.strides.iter().map(|&stride| self.describe(stride)).collect();
                note += &format!(", with strides {}", strides.join(", "));
            }
            if matches!(buffer.dtype, DType::F16 | DType::Bf16) {
                note += ", as bits";
            }
            self.notes.push(note);
        }
    }

    /// An invariant on one line, for a comment.
    fn describe(&mut self, id: Id) -> String {
        let (mut file, mut function) = (File::default(), Function::default());
        std::mem::swap(&mut self.file, &mut file);
        std::mem::swap(&mut self.function, &mut function);
        let value = self.invariants(&[id]).remove(0);
        self.file = file;
        let steps = std::mem::replace(&mut self.function, function).statements();
        if steps.is_empty() { value.text } else { format!("{value} after {steps}") }
    }

    /// Writes strides and repeated sizes in terms of the parameters.
    fn for_dense_arrays(&mut self, roots: &mut [Id]) {
        let (plan, arrays) = (self.plan, &self.arguments);
        let has_params = |graph: &Graph, id| graph.contains(id, Kind::Param);
        self.graph.map(roots, has_params, |graph, id, sources| match graph.op(id) {
            Op::Param(Symbol::Size(position, axis)) if let Some(&array) = arrays.get(&position) => {
                match plan[array].shape[usize::from(axis)] {
                    // A guard has to test the size without the interval that it vouches for.
                    size if sources.is_empty() && !graph.sources(size).is_empty() => {
                        graph.intern(graph.op(size), DType::Index, &[])
                    }
                    size => size,
                }
            }
            Op::Param(Symbol::Stride(position, axis)) if let Some(&array) = arrays.get(&position) => {
                let array = &plan[array];
                let elements = graph.product(&array.shape[usize::from(axis) + 1..]);
                graph.with_int(Op::Mul, elements, array.dtype.size() as i64)
            }
            // Only its alignment is ever asked, which C's types see to.
            Op::Param(Symbol::Address(_)) => graph.index(0),
            Op::Param(symbol @ (Symbol::MaxSteps | Symbol::Size(..) | Symbol::Stride(..))) => {
                graph.int(graph.dtype(id), plan.sample.call.value(symbol).unwrap_or(0).into())
            }
            _ => graph.rebuild(id, sources),
        });
    }

    /// Prints what the invariants `roots` need, and gives an expression for each.
    fn invariants(&mut self, roots: &[Id]) -> Vec<Expr> {
        let mut roots = Ids::from(roots);
        self.for_dense_arrays(&mut roots);
        let graph = &self.graph;
        let mut body = Body::new(graph, &mut self.file, &mut self.function);
        let mut block = Vec::new();
        for id in graph.post_order(&roots, |id| graph.as_const(id).is_none()) {
            match graph.op(id) {
                Op::Param(symbol) => body.values.extend([(id, self.symbols[&symbol].clone())]),
                _ => block.push(Inst::Node(id)),
            }
        }
        body.print(&block, &roots)
    }

    fn test_guards(&mut self) {
        let mut guards = self.plan.guards().to_vec();
        self.for_dense_arrays(&mut guards);
        let mut tested = FxHashSet::default();
        for guard in guards {
            let graph = &mut self.graph;
            let is_one_size =
                |[a, b]: [Id; 2]| a == b || graph.op(a).kind() == Kind::Param && graph.op(a) == graph.op(b);
            if graph.bounds(guard).lo == 1
                || graph.matches(guard, Op::Eq).is_some_and(is_one_size)
                || !tested.insert(guard)
            {
                continue;
            }
            let fails = match graph.matches(guard, Op::Le) {
                Some([least, size]) if graph.dtype(size).is_int() => graph.lt(size, least),
                _ => graph.not(guard),
            };
            let fails = self.invariants(&[fails]).remove(0);
            self.function.line(format!("if ({fails}) return -1;"));
        }
    }

    /// Gives the statements that free the scratch, and the name of the faults buffer if there is one.
    fn allocate(&mut self) -> (String, Option<String>) {
        let (used, mut allocated, mut faults) = (used_buffers(self.plan), Vec::new(), None);
        for (id, buffer) in (0..).map(BufferId).zip(&self.plan.buffers) {
            let element = type_name(buffer.dtype);
            match buffer.storage {
                Storage::Faults if used.contains(&id) => {
                    let name = self.function.name_buffer(id, &buffer.name, buffer.dtype);
                    self.function.line(format!("{element} {name}[2] = {{0}};"));
                    faults = Some(name);
                }
                Storage::Scratch => {
                    let name = self.function.name_buffer(id, &buffer.name, buffer.dtype);
                    let elements = self.graph.product(&buffer.shape);
                    let elements = self.graph.with_int(Op::Max, elements, 1);
                    let len = self.invariants(&[elements]).remove(0).prefix("(size_t)");
                    self.function.line(format!("{element} *{name} = malloc({len} * sizeof *{name});"));
                    allocated.push(name);
                }
                _ => {}
            }
        }
        let freed: Vec<String> = allocated.iter().map(|name| format!("free({name});")).collect();
        if !allocated.is_empty() {
            self.file.allocates = true;
            self.function.open(format!("if (!{})", allocated.join(" || !")));
            self.function.line(freed.join(" "));
            self.function.line("return -1;");
            self.function.close();
        }
        (freed.join(" "), faults)
    }

    fn launch(&mut self, kernel: &Kernel) {
        let value = |parameter: &Parameter| if let Parameter::Value(id) = *parameter { Some(id) } else { None };
        let ids: Vec<Id> = kernel.code.parameters.iter().filter_map(value).collect();
        // Naming a root twice gives it a variable.
        let values = self.invariants(&[&ids[..], &ids, &[kernel.groups]].concat());
        let groups = values[values.len() - 1].clone();
        let values = ids.into_iter().zip(values).collect();
        print_launch(self.plan, kernel, (&mut self.file, &mut self.function), values, &groups);
    }

    // Repeats nest no deeper than the formula's text does.
    fn steps(&mut self, steps: &[Step<Kernel>], depth: u32) {
        for step in steps {
            let (count, proceed, body, swaps) = match step {
                Step::Run(kernel) => {
                    self.launch(kernel);
                    continue;
                }
                Step::Repeat { count, proceed, body, swaps } => (*count, proceed, body, swaps),
            };
            let count = self.invariants(&[count]).remove(0);
            let counter = self.function.open_for(DType::Index, &count);
            self.symbols.insert(Symbol::Iteration(depth), Expr::atom(&counter));
            if let Some(proceed) = proceed {
                self.function.line(format!("if (!{}[0]) break;", self.function.pointers[proceed].name));
            }
            self.steps(body, depth + 1);
            for (a, b) in swaps {
                let spare = self.function.names.numbered("t");
                let [a, b] = [a, b].map(|buffer| &self.function.pointers[buffer].name);
                self.function.line(format!("void *{spare} = {a}; {a} = {b}; {b} = {spare};"));
            }
            self.function.close_for(&counter);
        }
    }
}
