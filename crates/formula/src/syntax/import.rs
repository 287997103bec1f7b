//! Imports, and the names of modules. They are accepted so that one file can be both a formula and Python, and never
//! load anything.

use miniptx_ir::Span;
use smallvec::SmallVec;

use super::ast::{ExprKind, Library, Operator, StmtKind, Symbol};
use super::lexer::{Kind, text_at};
use super::parser::{Parser, unsupported};
use crate::diagnostic::Result;
use crate::library;

/// The parts of the paths to NumPy's own modules.
const SUBMODULES: [&str; 8] = ["linalg", "lib", "stride_tricks", "random", "fft", "ma", "emath", "polynomial"];

pub(super) fn library_named(name: &str) -> Option<Library> {
    match name {
        "np" | "numpy" => Some(Library::NumPy),
        "math" => Some(Library::Math),
        _ => None,
    }
}

impl<'a> Parser<'a> {
    /// Steps over a path such as `.lib.stride_tricks`, and returns its last part.
    pub fn submodules(&mut self) -> Result<Option<&'a str>> {
        let mut last = None;
        while self.kind() == Kind::Dot
            && let part = text_at(self.source, self.token_after().span)
            && SUBMODULES.contains(&part)
            && last != Some(part)
        {
            self.advance();
            last = Some(part);
            self.advance();
        }
        if last.is_some() && !matches!(self.kind(), Kind::Dot | Kind::Import) {
            return Err(self.expected("`.` and the name of a function"));
        }
        Ok(last)
    }

    /// The name of something in a module. What a `submodule` has is in the library under its plain name.
    pub fn member(&mut self, submodule: Option<&str>) -> Result<(Symbol, Span)> {
        let (name, span) = self.name()?;
        submodule.map_or(Ok(()), |submodule| library::require_member(submodule, self.spelling(name), span))?;
        Ok((name, span))
    }

    fn module(&mut self) -> Result<Option<Library>> {
        let (module, span) = self.name()?;
        let library = library_named(self.spelling(module));
        if library.is_none() && !matches!(self.spelling(module), "typing" | "miniptx" | "__future__") {
            let mend = "`np.`, `math.` and `NamedTuple` are always there";
            return Err(unsupported(span, "imports beyond `numpy`, `math`, `typing` and `miniptx`", mend));
        }
        Ok(library)
    }

    pub fn import(&mut self) -> Result<()> {
        self.advance();
        loop {
            let library = self.module()?;
            if self.eat(Kind::As) {
                let (alias, span) = self.name()?;
                if library_named(self.spelling(alias)) != library {
                    return Err(unsupported(span, "other names for a module", "write `np`, `numpy` or `math`"));
                }
            }
            if !self.eat(Kind::Comma) {
                return Ok(());
            }
        }
    }

    /// `from module import names`, as an assignment.
    pub fn import_from(&mut self) -> Result<StmtKind> {
        let start = self.advance();
        let (library, submodule) = (self.module()?, self.submodules()?);
        self.expect(Kind::Import, "`import`")?;
        let (mut targets, mut values) = (Vec::new(), Vec::new());
        let parenthesized = self.eat(Kind::OpenParen);
        while !self.eat(Kind::Operator(Operator::Multiply)) && self.kind() != Kind::CloseParen {
            let (name, span) = self.member(submodule)?;
            let (alias, alias_span) = if self.eat(Kind::As) { self.name()? } else { (name, span) };
            if let Some(library) = library {
                self.scope.bindings.push(alias);
                targets.push(self.push(ExprKind::Name(alias), alias_span));
                values.push(self.push(ExprKind::Library(library, name), span));
            }
            if !self.eat(Kind::Comma) {
                break;
            }
        }
        if parenthesized {
            self.expect(Kind::CloseParen, "`)`")?;
        }
        let [targets, values] = [targets, values].map(|items| self.push(ExprKind::Tuple(items.into()), start));
        Ok(StmtKind::Assign(SmallVec::from([targets]), values))
    }
}
