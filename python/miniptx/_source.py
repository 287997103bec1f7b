"""The source of a Python function, and the places where it reaches outside itself."""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from ._errors import Error, FormulaError

_Definition = ast.FunctionDef | ast.Lambda

# Equal code objects may come from different texts, so this goes by the function.
_remembered: WeakKeyDictionary[FunctionType, tuple[CodeType, list[str]]] = WeakKeyDictionary()


def remember(function: FunctionType) -> list[str]:
    """The lines of the function's file as we first saw them, since it may be edited while the program runs."""
    code = function.__code__
    known, lines = _remembered.get(function, (None, []))
    if known is not code:
        linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
        _remembered[function] = (code, lines)
    return lines


@functools.lru_cache(maxsize=4)
def _definitions(text: str) -> list[_Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, _Definition)]
    except SyntaxError:
        return []


def _global_names(code: CodeType) -> set[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return own.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@dataclass
class Reference:
    """An outer name with the attributes that follow it: `nodes[k]` is the expression up to `path[k]`."""

    path: list[str]
    nodes: list[ast.expr]


class FunctionSource:
    def __init__(self, function: FunctionType) -> None:
        self.function, code = function, function.__code__
        self.file = code.co_filename
        self._lines = remember(function)
        self._edits: list[tuple[int, int, int, int, str]] = []
        found = [node for node in _definitions("".join(self._lines)) if self._defines(node, code)]
        if len(found) != 1:
            why = "several lambdas share its line" if found else f"it is not in {self.file} any more, or never was"
            raise Error(f"the source of `{function.__name__}` cannot be found: {why}; write it as a `def` in a file")
        self.node = found[0]

    @staticmethod
    def _defines(node: _Definition, code: CodeType) -> bool:
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        return (first, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)

    def parameters(self) -> list[str]:
        arguments = self.node.args
        return [each.arg for each in [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]]

    def identifiers(self) -> set[str]:
        """Every name that the function spells, its own variables among them."""
        nodes = list(ast.walk(self.node))
        return {getattr(node, field) for node in nodes for field in ("id", "arg", "name") if hasattr(node, field)}

    def references(self) -> Iterator[Reference]:
        code = self.function.__code__
        outer = _global_names(code) | set(code.co_freevars)
        pending: list[ast.AST] = [*self.node.body] if isinstance(self.node.body, list) else [self.node.body]
        while pending:
            node, chain = pending.pop(), list[ast.Attribute]()
            while isinstance(node, ast.Attribute):
                chain.insert(0, node)
                node = node.value
            if isinstance(node, ast.Name) and node.id in outer:
                yield Reference([node.id, *(each.attr for each in chain)], [node, *chain])
            elif isinstance(node, ast.arg) and node.arg in outer:
                raise self.error(node, f"`{node.arg}` is both a parameter here and an outer name; rename one")
            else:
                pending.extend(ast.iter_child_nodes(node))

    def defaults(self) -> Iterator[tuple[ast.expr, Any]]:
        """Each default that is not the literal that it spells, with the value that the function holds."""
        arguments, keyword_values = self.node.args, self.function.__kwdefaults__ or {}
        pairs = list(zip(arguments.defaults, self.function.__defaults__ or (), strict=False))
        for parameter, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
            pairs += [(default, keyword_values[parameter.arg])] if default else []
        return (
            (node, value)
            for node, value in pairs
            if not isinstance(node, ast.Constant) or repr(node.value) != repr(value)
        )

    def replace(self, node: ast.expr, text: str) -> None:
        self._edits.append((node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0, text))

    def text(self, name: str, indent: str) -> tuple[str, int]:
        """The definition under `name`, with the replacements, and how many columns it has moved left to `indent`."""
        node, last = self.node, self.node.end_lineno or 0
        lines = [line.encode() for line in self._lines[node.lineno - 1 : last]]
        lines[-1] = lines[-1][: node.end_col_offset]
        for line, column, end_line, end_column, text in sorted(self._edits, reverse=True):
            first, final = line - node.lineno, end_line - node.lineno
            # Blanks and continued lines in place of what goes keep the rest where it was.
            filler = b" \\\n" * (final - first) or b" " * (end_column - column - len(text.encode()))
            joined = lines[first][:column] + text.encode() + filler + lines[final][end_column:]
            lines[first : final + 1] = joined.splitlines(keepends=True)
        head = lines[0][node.col_offset :].decode()
        if isinstance(node, ast.Lambda):
            return f"{indent}{name} = (\\\n{head}{b''.join(lines[1:]).decode()})\n", node.col_offset
        margin = lines[0][: node.col_offset]
        body = "".join(indent + line.removeprefix(margin).decode() for line in lines[1:])
        head = head if name == node.name else f"def {name}{head[head.index('(') :]}"
        return f"{indent}{head}{body}\n", max(len(margin) - len(indent), 0)

    def rewritten_lines(self, text: str) -> dict[str, str]:
        """The lines that `text` has changed without moving anything, by what they have become."""
        own = self._lines[self.node.lineno - 1 : self.node.end_lineno]
        pairs = ((new.strip(), old.strip()) for new, old in zip(text.splitlines(), own, strict=False))
        return {new: old for new, old in pairs if new != old and len(new) == len(old)}

    def error(self, node: ast.expr | ast.arg, message: str) -> FormulaError:
        line = self._lines[node.lineno - 1].rstrip()
        column = len(line.encode()[: node.col_offset].decode())
        error = FormulaError(
            f"{message} [unsupported]\n --> {self.file}:{node.lineno}:{column + 1}\n  | {line}\n  | {' ' * column}^"
        )
        error.code, error.file, error.line, error.column = "unsupported", self.file, node.lineno, column + 1
        return error
