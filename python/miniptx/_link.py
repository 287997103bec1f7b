"""Puts a Python function and all that it uses together as one formula.

Numbers and arrays from its scope become inputs, so a new value compiles nothing. Everything else is written into the
text, and watched: when a name comes to mean something else, the function is linked again.
"""

import ast
import builtins
import math
import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ._errors import Error
from ._jit import Form, Forms, JitFunction
from ._source import FunctionSource, Reference

_Getter = Callable[[], Any]
_UNBOUND = object()
_IDLE_METHODS = {"__repr__", "__str__", "__format__", "__hash__", "__annotate__", "__annotate_func__"}


@dataclass
class Linked:
    text: str = ""
    entry: str | None = None
    origins: list[tuple[int, str, int, int]] = field(default_factory=list)
    inputs: list[tuple[str, _Getter, type]] = field(default_factory=list)
    watched: list[tuple[_Getter, Any]] = field(default_factory=list)
    """What has to stay the very same object."""
    spelled: list[tuple[_Getter, str]] = field(default_factory=list)
    """What can change in place, with its `repr`."""

    rewritten: dict[str, str] = field(default_factory=dict)
    """The user's own lines, by what they have become in the text."""

    def as_written(self, error: Error) -> Error:
        """Makes `error` quote the user's own line."""
        for new, old in self.rewritten.items():
            error.args = (str(error).replace(f" {new}\n", f" {old}\n"),)
        return error

    def scope_inputs(self) -> dict[str, Any] | None:
        """The inputs that come from the scope, or None if the text is stale."""
        for get, value in self.watched:
            if get() is not value:
                return None
        for get, spelling in self.spelled:
            if repr(get()) != spelling:
                return None
        inputs = {}
        for name, get, kind in self.inputs:
            inputs[name] = value = get()
            if type(value) is not kind:
                return None
        return inputs


@dataclass
class _Binding:
    """One thing from outside a function, which gets one name in the formula."""

    name: str
    value: Any
    get: _Getter
    uses: list[tuple[FunctionSource, ast.expr]] = field(default_factory=list)


def link(function: FunctionType, forms: Forms) -> tuple[Linked, dict[str, Any]]:
    """The formula for arguments of these forms, or for plain ones, and the inputs that now come from the scope."""
    linker = _Linker()
    entry = linker.bind(function, function.__name__, lambda: function, None)
    for _, form in forms:
        linker.bind_form(form)
    linker.follow_references()
    linker.choose_names(reserved=set(linker.sources[function].parameters()))
    for binding in linker.bindings.values():
        linker.write(binding)
    linker.write_call(entry, forms)
    return linker.linked, {name: get() for name, get, _ in linker.linked.inputs}


def _is_input(value: Any) -> bool:
    has_elements = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return isinstance(value, numbers.Number) or (has_elements and not isinstance(value, type | ModuleType))


def _is_record_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def _library_name(value: Any) -> str | None:
    """How a formula spells one of NumPy's, `math`'s or Python's own functions or types."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    if isinstance(value, np.ufunc):
        return f"np.{name}"
    prefixes = {np: "np.", np.linalg: "np.linalg.", math: "math.", builtins: ""}
    return next((prefix + name for module, prefix in prefixes.items() if vars(module).get(name) is value), None)


def _is_definition(value: Any) -> bool:
    return (isinstance(value, FunctionType) and not _library_name(value)) or _is_record_type(value)


def _is_namespace(value: Any) -> bool:
    """Whether the formula has no meaning for `value`, but may have one for its attributes, as with `config.gain`."""
    is_known = _is_input(value) or _is_record_type(value) or isinstance(value, tuple | list)
    return not (is_known or value is _UNBOUND or value is np or value is math)


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _read_attribute(get: _Getter, name: str) -> Any:
    return getattr(get(), name, _UNBOUND)


def _methods(record: type) -> dict[str, FunctionType]:
    """The public ones. Any that would change what a tuple does is among them, for the formula to refuse."""
    members = {name: value for base in reversed(record.__mro__) for name, value in vars(base).items()}
    members |= {"__new__": record.__new__}
    methods = {}
    for name, member in members.items():
        if isinstance(member, property) and name in members["_fields"]:
            raise Error(f"a property hides the field `{name}` of `{record.__name__}`; give it another name")
        method = member.__wrapped__ if isinstance(member, JitFunction) else member
        is_special = name.startswith("__") and name not in _IDLE_METHODS
        if isinstance(method, FunctionType) and (is_special or not name.startswith("_")):
            home = method.__globals__.get("__name__", "")
            if home not in ("collections", "typing") and not home.startswith("namedtuple_"):
                methods[name] = method
    return methods


class _Linker:
    def __init__(self) -> None:
        self.linked = Linked()
        self.bindings: dict[Hashable, _Binding] = {}
        self.sources: dict[FunctionType, FunctionSource] = {}
        self.unfollowed: list[FunctionSource] = []
        self.library_names = {"np", "numpy", "math", "NamedTuple"}

    def bind(self, value: Any, name: str, get: _Getter, key: Hashable) -> _Binding:
        """The binding of a function or a record type, or else of the variable that `key` stands for."""
        value = value.__wrapped__ if isinstance(value, JitFunction) else value
        is_definition = _is_definition(value)
        key = value if is_definition else key
        if key not in self.bindings:
            self.library_names.update(filter(None, [_library_name(value)]))
            # What a definition evaluates has to come before it. What its body names may come anywhere.
            if is_definition:
                for function in _methods(value).values() if isinstance(value, type) else [value]:
                    self.read(function)
            self.bind_record_types(getattr(value, "_field_defaults", {}).values() if is_definition else [value])
            self.bindings[key] = _Binding(name if name.isidentifier() else "function", value, get)
        return self.bindings[key]

    def bind_record_types(self, values: Any) -> None:
        for value in values:
            if _is_record_type(type(value)):
                self.bind(type(value), type(value).__name__, partial(type, value), None)
            if isinstance(value, tuple | list):
                self.bind_record_types(value)

    def bind_form(self, form: Form) -> None:
        if isinstance(form, str):
            return
        kind, *items = form
        definition = kind or items[0]
        if isinstance(definition, JitFunction) or _is_definition(definition):
            self.bind(definition, getattr(definition, "__name__", ""), lambda: definition, None)
        for item in items if kind else []:
            self.bind_form(item)

    def read(self, function: FunctionType) -> None:
        source = self.sources[function] = FunctionSource(function)
        for attribute in ("__code__", "__defaults__"):
            self.linked.watched.append((partial(getattr, function, attribute), getattr(function, attribute)))
        for node, value in source.defaults():
            name = node.id if isinstance(node, ast.Name) else "default"
            self.bind(value, name, partial(lambda value: value, value), (function, node)).uses.append((source, node))
        self.unfollowed.append(source)

    def follow_references(self) -> None:
        for source in self.unfollowed:
            for reference in source.references():
                self.resolve(source, reference)

    def resolve(self, source: FunctionSource, reference: Reference) -> None:
        function, name = source.function, reference.path[0]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        get: _Getter = (
            partial(_read_cell, cells[name]) if name in cells else partial(function.__globals__.get, name, _UNBOUND)
        )
        value, length = get(), 1
        while length < len(reference.path) and _is_namespace(value):
            get = partial(_read_attribute, get, reference.path[length])
            value, length = get(), length + 1
        path, node = reference.path[:length], reference.nodes[length - 1]
        if value is _UNBOUND and length > 1:
            raise source.error(node, f"there is no `{'.'.join(path)}`")
        key = (id(cells.get(name, function.__globals__)), *path)
        if key not in self.bindings and not (_is_input(value) or isinstance(value, tuple | list)):
            self.linked.watched.append((get, value))
        if value is np or value is math:
            source.replace(node, "math" if value is math else "numpy" if path == ["numpy"] else "np")
        elif value is _UNBOUND:
            # It is one of Python's own, or one that only formulas have, such as `f32`.
            self.library_names.add(name)
        else:
            self.bind(value, "_".join(path), get, key).uses.append((source, node))

    def choose_names(self, reserved: set[str]) -> None:
        """Keeps each name as it is written, unless it means different things in different functions."""
        taken = reserved | self.library_names
        spelled = set().union(*(source.identifiers() for source in self.sources.values()))
        for binding in self.bindings.values():
            written = {getattr(node, "id", None) for _, node in binding.uses}
            if binding.name in taken or not written <= {binding.name}:
                while binding.name in taken | spelled:
                    binding.name += "_"
            taken.add(binding.name)
            for source, node in binding.uses:
                source.replace(node, binding.name)

    def write(self, binding: _Binding) -> None:
        name, value, linked = binding.name, binding.value, self.linked
        if _is_input(value):
            linked.inputs.append((name, binding.get, type(value)))
        elif isinstance(value, FunctionType) and value in self.sources:
            self.write_function(value, name, "")
        elif _is_record_type(value):
            defaults = {key: f" = {self.spell(default, binding)}" for key, default in value._field_defaults.items()}
            linked.text += f"class {name}(NamedTuple):\n"
            linked.text += "".join(f" {each}: object{defaults.get(each, '')}\n" for each in value._fields)
            for method_name, method in _methods(value).items():
                self.write_function(method, method_name, " ")
        else:
            if isinstance(value, tuple | list):
                linked.spelled.append((binding.get, repr(value)))
            source, node = binding.uses[0]
            linked.origins.append((linked.text.count("\n") + 1, source.file, node.lineno, 0))
            linked.text += f"{name} = {self.spell(value, binding)}\n"

    def write_function(self, function: FunctionType, name: str, indent: str) -> None:
        source = self.sources[function]
        text, shift = source.text(name, indent)
        first_line = source.node.lineno - isinstance(source.node, ast.Lambda)
        self.linked.origins.append((self.linked.text.count("\n") + 1, source.file, first_line, shift))
        self.linked.text += text
        self.linked.rewritten |= source.rewritten_lines(text)

    def write_call(self, entry: _Binding, forms: Forms) -> None:
        if not forms:
            self.linked.entry = entry.name
            return
        source = self.sources[entry.value]
        self.linked.origins.append((self.linked.text.count("\n") + 1, source.file, source.node.lineno, 0))
        rest, names = source.node.args.vararg, [name for name, _ in forms]
        prefixes = [f"{name}=" for name in names]
        if rest and rest.arg in names:
            before = names.index(rest.arg)
            prefixes[: before + 1] = [""] * before + ["*"]
        arguments = (prefix + self.spell_form(form) for prefix, (_, form) in zip(prefixes, forms, strict=True))
        self.linked.text += f"{entry.name}({', '.join(arguments)})\n"

    def spell_form(self, form: Form) -> str:
        if isinstance(form, str):
            return f"`{form}`"
        kind, *items = form
        if kind:
            record = self.bindings[kind].name if kind in self.bindings else ""
            return f"{record}({''.join(f'{self.spell_form(item)}, ' for item in items)})"
        value = items[0].__wrapped__ if isinstance(items[0], JitFunction) else items[0]
        if not callable(value):
            return repr(value)
        spelling = self.bindings[value].name if _is_definition(value) else _library_name(value)
        if spelling is None:
            raise Error(f"a formula cannot call a {type(value).__name__}; pass a Python function, or one of NumPy's")
        return spelling

    def spell(self, value: Any, binding: _Binding) -> str:
        if isinstance(value, np.bool_ | np.integer | np.floating):
            return f"np.{value.dtype.name}({self.spell(value.item(), binding)})"
        if isinstance(value, float) and not math.isfinite(value):
            return {"inf": "math.inf", "-inf": "-math.inf", "nan": "math.nan"}[repr(float(value))]
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, tuple | list):
            items = "".join(f"{self.spell(item, binding)}, " for item in value)
            if type(value) in self.bindings:
                return f"{self.bindings[type(value)].name}({items})"
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if spelling := _library_name(value):
            return spelling
        message = (
            f"a formula cannot use this {type(value).__name__}; "
            "it can use numbers, arrays, tuples of numbers, records and Python functions"
        )
        source, node = binding.uses[0]
        raise source.error(node, message)
