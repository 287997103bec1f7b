//! Reading the text form. It may come from anywhere, so each node is verified as it is read and the program at the end.

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::words::{read_op, read_scalar, read_storage, read_string};
use super::{HEADER, VERSION};
use crate::verify::verify_node;
use crate::{
    Argument, ArrayInfo, BufferId, Call, Check, DType, Graph, Id, Ids, MAX_RANK, Nest, Program, Span, Step, verify,
};

/// How deeply `repeat`s may nest.
const MAX_NESTING: usize = 100;

/// Why some text is not a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

type Result<T> = std::result::Result<T, ParseError>;

/// The program that `text` spells, verified. Blank lines are ignored, and `#` starts a comment.
pub fn parse(text: &str) -> Result<Program> {
    let mut reader = Reader { lines: text.trim_start_matches('\u{feff}').lines(), line: 0, rest: "" };
    reader.next_line()?;
    reader.expect(HEADER)?;
    reader.word_as(&format!("version {VERSION}"), |word| (word == VERSION).then_some(()))?;
    let program = Program::new(reader.call()?);
    let mut parser = Parser { reader, program, nodes: FxHashMap::default(), lines: FxHashMap::default() };
    parser.program.steps = parser.statements(0)?;

    let Parser { reader, program, lines, .. } = parser;
    let line = |node| lines.get(&node).copied().unwrap_or(reader.line);
    verify(&program).map_err(|invalid| ParseError { line: line(invalid.node), message: invalid.reason })?;
    Ok(program)
}

/// The words of one line after another.
struct Reader<'t> {
    lines: std::str::Lines<'t>,
    line: usize,
    /// What is left of the line.
    rest: &'t str,
}

const PUNCTUATION: [char; 7] = [':', '=', ',', '[', ']', '{', '}'];

impl<'t> Reader<'t> {
    fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(ParseError { line: self.line.max(1), message: message.into() })
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        match self.peek() {
            "" => self.error(format!("expected {wanted}")),
            word => self.error(format!("expected {wanted}, not `{}`", &word[..word.floor_char_boundary(40)])),
        }
    }

    /// Moves on from a line that has been read to its end, and says whether there is another.
    fn next_line(&mut self) -> Result<bool> {
        if !self.peek().is_empty() {
            return self.unexpected("the end of the line");
        }
        while self.peek().is_empty() {
            let Some(line) = self.lines.next() else { return Ok(false) };
            (self.line, self.rest) = (self.line + 1, line.trim_start());
        }
        Ok(true)
    }

    /// The next word or mark, which is empty at the end of the line.
    fn peek(&self) -> &'t str {
        let end = self.rest.find(|c: char| c.is_whitespace() || c == '#' || PUNCTUATION.contains(&c));
        &self.rest[..if self.rest.starts_with(PUNCTUATION) { 1 } else { end.unwrap_or(self.rest.len()) }]
    }

    fn advance(&mut self) {
        self.rest = self.rest[self.peek().len()..].trim_start();
    }

    fn accept(&mut self, word: &str) -> bool {
        (self.peek() == word).then(|| self.advance()).is_some()
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.accept(word) { Ok(()) } else { self.unexpected(&format!("`{word}`")) }
    }

    fn word_as<T>(&mut self, wanted: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Result<T> {
        let Some(value) = read(self.peek()) else { return self.unexpected(wanted) };
        self.advance();
        Ok(value)
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        self.word_as("a number", |word| word.parse().ok())
    }

    fn element_type(&mut self) -> Result<DType> {
        self.word_as("an element type", |word| word.parse().ok().filter(|&dtype| dtype != DType::Void))
    }

    fn string(&mut self) -> Result<String> {
        let Some((string, rest)) = read_string(self.rest) else { return self.unexpected("a quoted string") };
        self.rest = rest.trim_start();
        Ok(string)
    }

    fn span(&mut self) -> Result<Span> {
        if !self.accept("at") {
            return Ok(Span::default());
        }
        self.word_as("a place like 0..5", |word| {
            let (start, end) = word.split_once("..")?;
            Some(Span { start: start.parse().ok()?, end: end.parse().ok()? })
        })
    }

    /// Items in brackets, with commas between them.
    fn list<T, List: Default + Extend<T>>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<List> {
        let mut list = List::default();
        self.expect("[")?;
        while !self.accept("]") {
            list.extend([item(self)?]);
            if self.peek() != "]" {
                self.expect(",")?;
            }
        }
        Ok(list)
    }

    /// The sample call, and the start of the line after it.
    fn call(&mut self) -> Result<Call> {
        let mut call = Call::new([]);
        while self.next_line()? {
            if self.accept("max_steps") {
                call.max_steps = self.number()?;
            } else if self.accept("argument") {
                call.arguments.push(self.argument()?);
            } else {
                break;
            }
        }
        Ok(call)
    }

    fn argument(&mut self) -> Result<Argument> {
        if self.accept("absent") {
            return Ok(Argument::Absent);
        }
        if self.accept("number") {
            return self.word_as("a constant", read_scalar).map(Argument::Number);
        }
        self.expect("array")?;
        let mut array = ArrayInfo::contiguous(self.element_type()?, &self.list::<usize, Vec<_>>(Self::number)?, 0);
        if self.accept("strides") {
            array.strides = self.list::<isize, _>(Self::number)?;
        }
        if self.accept("address") {
            array.address = self.number()?;
        }
        array.swapped = self.accept("swapped");
        if array.shape.len() > MAX_RANK || array.strides.len() != array.shape.len() {
            return self.error(format!("an array has at most {MAX_RANK} axes, and a stride for each"));
        }
        Ok(Argument::Array(array))
    }

    fn operand(&mut self, graph: &mut Graph, nodes: &FxHashMap<&str, Id>) -> Result<Id> {
        self.word_as("a constant, `start` or a node that is defined above", |word| match word {
            "start" => Some(Graph::START),
            _ => nodes.get(word).copied().or_else(|| Some(graph.constant(read_scalar(word)?))),
        })
    }

    /// One of the first `count` buffers.
    fn buffer(&mut self, count: usize) -> Result<BufferId> {
        let declared = |word: &str| word.parse().ok().filter(|&number| (number as usize) < count);
        self.word_as("the number of a buffer that is declared above", declared).map(BufferId)
    }
}

struct Parser<'t> {
    reader: Reader<'t>,
    program: Program,
    nodes: FxHashMap<&'t str, Id>,
    /// Where each node is defined.
    lines: FxHashMap<Id, usize>,
}

impl Parser<'_> {
    /// From the current line to the end of the text, or inside `depth` repeats to the closing brace.
    fn statements(&mut self, depth: usize) -> Result<Vec<Step<Vec<Nest>>>> {
        let mut steps = Vec::new();
        loop {
            match self.reader.peek() {
                "" if depth == 0 => return Ok(steps),
                "" => return self.reader.unexpected("`}`"),
                "}" if depth > 0 => return self.reader.expect("}").map(|()| steps),
                "step" => steps.push(self.step()?),
                "repeat" => steps.push(self.repeat(depth)?),
                _ => self.declaration()?,
            }
            self.reader.next_line()?;
        }
    }

    fn declaration(&mut self) -> Result<()> {
        if self.reader.peek().starts_with('%') {
            self.node()
        } else if self.reader.accept("buffer") {
            self.buffer()
        } else if self.reader.accept("check") {
            self.reader.expect(&self.program.checks.len().to_string())?;
            let (code, cause, mend) = (self.reader.string()?, self.reader.string()?, self.reader.string()?);
            self.program.checks.push(Check { span: self.reader.span()?, code, cause, mend });
            Ok(())
        } else if self.reader.accept("guard") {
            let guard = self.operand()?;
            self.program.guard(guard);
            Ok(())
        } else if self.reader.accept("results") {
            self.program.results = self.reader.list(|reader| reader.buffer(self.program.buffers.len()))?;
            Ok(())
        } else {
            self.reader.unexpected("a node, `buffer`, `check`, `guard`, `step`, `repeat` or `results`")
        }
    }

    fn operand(&mut self) -> Result<Id> {
        self.reader.operand(&mut self.program.graph, &self.nodes)
    }

    fn operands(&mut self) -> Result<Ids> {
        self.reader.list(|reader| reader.operand(&mut self.program.graph, &self.nodes))
    }

    fn node(&mut self) -> Result<()> {
        let name =
            self.reader.word_as("a name that is new", |name| (!self.nodes.contains_key(name)).then_some(name))?;
        self.reader.expect(":")?;
        let dtype = self.reader.word_as("a type", |word| word.parse().ok())?;
        self.reader.expect("=")?;
        let op = self.reader.word_as("an op", read_op)?;
        let mut sources = Ids::new();
        while if sources.is_empty() { !matches!(self.reader.peek(), "" | "at") } else { self.reader.accept(",") } {
            sources.push(self.operand()?);
        }
        let graph = &mut self.program.graph;
        graph.span = self.reader.span()?;
        let id = graph.intern(op, dtype, &sources);
        graph.span = Span::default();
        self.nodes.insert(name, id);
        self.lines.entry(id).or_insert(self.reader.line);
        verify_node(graph, &self.program.buffers, id).or_else(|invalid| self.reader.error(invalid.reason))
    }

    fn buffer(&mut self) -> Result<()> {
        self.reader.expect(&self.program.buffers.len().to_string())?;
        let (name, dtype, shape) = (self.reader.string()?, self.reader.element_type()?, self.operands()?);
        let buffer = self.program.add_buffer(&name, dtype, &shape, self.reader.word_as("a storage", read_storage)?);
        if self.reader.accept("strides") {
            self.program[buffer].strides = self.operands()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Step<Vec<Nest>>> {
        self.reader.advance();
        self.reader.expect("{")?;
        let mut nests = Vec::new();
        while self.reader.next_line()? && self.reader.accept("nest") {
            nests.push(Nest { shape: self.operands()?, effect: self.operand()? });
        }
        self.reader.expect("}").map(|()| Step::Run(nests))
    }

    fn repeat(&mut self, depth: usize) -> Result<Step<Vec<Nest>>> {
        if depth == MAX_NESTING {
            return self.reader.error(format!("repeats nest more than {MAX_NESTING} deep"));
        }
        self.reader.advance();
        let (count, buffers) = (self.operand()?, self.program.buffers.len());
        if self.program.graph.dtype(count) != DType::Index || !self.program.graph.is_invariant(count) {
            return self.reader.error("a repeat's count is an invariant index");
        }
        let proceed = self.reader.accept("while").then(|| self.reader.buffer(buffers)).transpose()?;
        let mut swaps = Vec::new();
        while self.reader.accept("swap") {
            swaps.push((self.reader.buffer(buffers)?, self.reader.buffer(buffers)?));
        }
        self.reader.expect("{")?;
        self.reader.next_line()?;
        Ok(Step::Repeat { count, proceed, body: self.statements(depth + 1)?, swaps })
    }
}
