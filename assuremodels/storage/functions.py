"""Save a user's function or estimator as bytes, without the data that it does not use.

cloudpickle takes along every object that a function names, whole, and the path of its file, so a
shared file could reveal private data. Here an object that the code reads by fixed keys or
attributes is cut down to those. If code may use only a part of an object, but which part cannot be
told, it is not saved.
"""

import dis
import io
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

Path = tuple[tuple[str, Any], ...]  # steps into an object: "item", "get" or "attribute", and a key
_NUMERICAL = ("numpy", "scipy", "sklearn", "statsmodels")  # whose objects are used whole
# What the instructions of several versions of Python do, under common names.
_WORDS = {"LOAD_CONST": "constant", "LOAD_SMALL_INT": "constant", "BINARY_SUBSCR": "[]"}
_WORDS |= {"LOAD_ATTR": ".", "LOAD_METHOD": ".", "PRECALL": "()", "CALL": "()"}


def dumps(value: Any) -> bytes | None:
    """`value` pickled as bytes, or None if it cannot be pickled or would take unused data along."""
    try:
        _Pickler(blob := io.BytesIO()).dump(value)
    except Exception:  # pickling runs the object's own code, which may raise anything
        return None
    return blob.getvalue()


def _paths(code: CodeType, name: str) -> Iterator[Path]:
    """Yield the path taken into the variable `name`, at each place where `code` reads it.

    The paths show which parts of an object a user's function needs, so that only those are saved.
    ``cfg.prices["a"]`` gives (("attribute", "prices"), ("item", "a")). An empty path is a use of
    the whole object. Nested functions are searched too.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for i, step in enumerate(steps):
        variable = any(kind in step.opname for kind in ("FAST", "GLOBAL", "DEREF", "LOAD_NAME"))
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if variable and "LOAD" in step.opname and name in names:
            yield _follow(steps[i + 1 :]) if names.index(name) == len(names) - 1 else ()
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _paths(inner, name)


def _follow(steps: list[dis.Instruction]) -> Path:
    """The fixed keys and attributes that the instructions `steps` take from an object just loaded.

    They show which part of the object a user's function reads, so that only that part is saved. The
    chain ends at an instruction of any other kind. That is safe, since the object reached then
    counts as used whole.
    """
    words = [_WORDS.get(s.opname, s.argrepr if s.opname == "BINARY_OP" else "") for s in steps[:4]]
    if words[:2] == ["constant", "[]"]:
        return (("item", steps[0].argval), *_follow(steps[2:]))
    if words[:1] != ["."]:
        return ()
    called = words[1:3] == ["constant", "()"] or words[1:] == ["constant", "constant", "()"]
    if steps[0].argval == "get" and called:
        return (("get", steps[1].argval),)
    return (("attribute", steps[0].argval), *_follow(steps[1:]))


def _is_whole(value: Any, tables: bool = False) -> bool:
    """Whether `value` may be saved whole, as it cannot hide data that the code does not use.

    Scalars, numeric arrays and lists, code, and objects of numerical libraries may. With `tables`,
    so may a dict of such values other than text.
    """
    if isinstance(value, Mapping):
        return tables and _is_whole(list(value.values()), tables)
    if isinstance(value, list | tuple | set | frozenset):
        return all(not isinstance(v, str | bytes) and _is_whole(v, tables) for v in value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    if isinstance(value, MethodType):
        return _is_whole(value.__self__, tables)
    if callable(value) and not isinstance(getattr(value, "__self__", None), Mapping | list):
        return True
    code = isinstance(value, ModuleType) or hasattr(value, "predict")
    return code or pd.api.types.is_scalar(value) or type(value).__module__.startswith(_NUMERICAL)


def _cut(value: Any, paths: list[Path], tables: bool = False) -> Any:
    """`value`, or a stand-in that holds only what lies along `paths`, as `_paths` gives them.

    A path is a chain of keys and attributes that a user's function reads. Saving the stand-in keeps
    the user's other data out of the file. It raises a `PicklingError` if a part must be kept whole
    that may hold unused data. With `tables`, a dict of numbers may be kept whole.
    """
    kinds = {path[0][0] if path else "whole" for path in paths}
    keys = dict.fromkeys(path[0][1] for path in paths if path)

    def part(key: Any, found: Any) -> Any:
        """`found`, the entry or attribute `key`, cut down to what the user's code reads of it."""
        return _cut(found, [path[1:] for path in paths if path[0][1] == key], tables)

    if kinds <= {"item", "get"} and isinstance(value, Mapping | pd.Series):
        return {key: part(key, value[key]) for key in keys if key in value}
    if kinds == {"item"} and not isinstance(value, str):
        return {key: part(key, value[key]) for key in keys}
    imported = isinstance(value, ModuleType) and value.__name__ in sys.modules
    if kinds == {"attribute"} and not imported and not isinstance(value, np.ndarray):
        found = {key: getattr(value, key) for key in keys}
        if not any(getattr(item, "__self__", None) is value for item in found.values()):
            return SimpleNamespace(**{key: part(key, item) for key, item in found.items()})
    if not _is_whole(value, tables):
        raise pickle.PicklingError("It may hold more than the code uses.")
    return value


def _trimmed_function(function: FunctionType) -> FunctionType:
    """A copy of `function` whose globals, closure and defaults hold only what its code reads.

    Pickling the copy keeps the user's other data out of a saved file.
    """
    code = function.__code__

    def cut(name: str, value: Any) -> Any:
        """The `value` of the variable `name`, cut down to what the function reads of it.

        Unused data thus stay out of a saved file. The result is None if the variable is never read.
        """
        paths = list(_paths(code, name))
        if name == "__class__":  # for super()
            return value
        if paths and name == "__file__":
            raise pickle.PicklingError("It uses the path of its file.")
        return _cut(value, paths) if paths else None

    named = _names(code) & function.__globals__.keys()
    scope = {name: cut(name, function.__globals__[name]) for name in named}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(CellType(cut(name, cell.cell_contents)) for name, cell in cells)
    given = function.__defaults__ or ()
    defaults = map(cut, code.co_varnames[code.co_argcount - len(given) :], given)
    scope["__name__"] = function.__module__
    trimmed = FunctionType(code, scope, function.__name__, tuple(defaults), closure)
    trimmed.__kwdefaults__ = {k: cut(k, v) for k, v in (function.__kwdefaults__ or {}).items()}
    return trimmed


def _names(code: CodeType) -> set[str]:
    """The global and attribute names that `code`, or any function nested in it, uses.

    They include every global variable that must be saved with the function.
    """
    inner = (_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _trimmed_attributes(value: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The attributes `state` of `value`, of the user's own class, cut to what its methods read.

    Saving only those keeps unused data out of the file. If the object passes itself to other code,
    or has a `predict` method, attributes that hold only numbers or code are kept as well.
    """
    paths: list[Path] = []
    for kind in type(value).__mro__[:-1]:
        for name, member in vars(kind).items():
            code = getattr(getattr(member, "fget", member), "__code__", None)
            rerun = name == "__call__" or not name.startswith("__")
            if code and code.co_argcount and rerun:
                paths += _paths(code, code.co_varnames[0])
    trimmed, handed_on = {}, () in paths or hasattr(value, "predict")  # to code that may read more
    for name, item in state.items():
        reads = [path[1:] for path in paths if path[:1] == (("attribute", name),)]
        if reads:
            trimmed[name] = _cut(item, reads, tables=True)
        elif handed_on and (_is_whole([item]) or name == "_sklearn_version"):
            trimmed[name] = item
    return trimmed


class _Pickler(cloudpickle.Pickler):
    """A cloudpickle pickler that leaves out what the user's code does not read, or else refuses."""

    def __init__(self, file: io.BytesIO) -> None:
        """Start a pickler that writes a user's code to `file`, without the data it does not use."""
        super().__init__(file)
        self._copies: list[FunctionType] = []  # cloudpickle knows their globals by id
        self._owners: set[int] = set()  # the ids of objects whose methods are saved

    def reducer_override(self, value: Any) -> Any:
        """How to pickle `value`. pickle asks this of each object that is not a plain built-in.

        Code loses the path of its file. Functions and objects of the user's own are cut down to
        what they read. Data frames, and classes or partial functions that hold data, raise a
        `PicklingError`.
        """
        if type(value).__name__.endswith(("DataFrame", "Series")):
            raise pickle.PicklingError("It may hold data that the model did not use.")
        if isinstance(value, CodeType):
            return self.dispatch_table[CodeType](value.replace(co_filename="<saved>"))
        if type(value).__module__.startswith("numba."):  # its own pickler would take everything
            return sys.modules["numba"].njit, (value.py_func,)
        if isinstance(value, MethodType):
            self._owners.add(id(value.__self__))
        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            self._copies.append(_trimmed_function(value))
            return super().reducer_override(self._copies[-1])
        if isinstance(value, type) and reduced is not NotImplemented:
            held = [v for name, v in vars(value).items() if not name.startswith(("__", "_abc_"))]
            if not all(_is_whole([item], True) or hasattr(item, "__get__") for item in held):
                raise pickle.PicklingError("Its class holds data.")
        elif isinstance(value, partial):
            if not all(map(_is_whole, [*value.args, *value.keywords.values()])):
                raise pickle.PicklingError("It may be given more than it uses.")
        elif _is_own(value, id(value) in self._owners):
            make, arguments, state, *rest = value.__reduce_ex__(self.proto)
            return make, arguments, _trimmed_attributes(value, state) if state else state, *rest
        return reduced


def _is_own(value: Any, owner: bool) -> bool:
    """Whether `value` is an object of the user's own class whose code a model will run.

    Such an object's attributes are cut down before saving, so that unused data stay out of the
    file. It has a `predict` or `__call__` method, or is the `owner` of a method being saved, and
    its class is from neither the standard library nor an installed package.
    """
    kind = type(value)
    methods = (getattr(kind, name, None) for name in ("predict", "__call__"))
    if isinstance(value, type) or not (owner or any(isinstance(m, FunctionType) for m in methods)):
        return False
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    installed = kind.__module__ != "__main__" and "-packages" in file
    return not installed and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
