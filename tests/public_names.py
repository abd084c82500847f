"""Everything that is public, by its dotted name."""

import importlib
import inspect

MODULES = [
    "cmcore",
    "cmcore.functional",
    "cmcore.metrics",
    *(f"cmcore.integrations.{name}" for name in ("dask", "keras", "sklearn", "torch")),
]
OPERATORS = {"__init__", "__add__", "__radd__", "__eq__", "__copy__", "__deepcopy__", "__len__"}
OPERATORS |= {"__iter__", "_repr_html_"}
# They come only from cmcore's own functions, so their constructors are not public.
OPAQUE = {"Report", "State"}


def public_objects(modules=MODULES):
    """(dotted name, object) for each name in an `__all__`, and each member that cmcore defines."""
    for module in map(importlib.import_module, modules):
        for name in module.__all__:
            found = getattr(module, name)
            yield f"{module.__name__}.{name}", found
            for member in _members(found) if inspect.isclass(found) else ():
                yield f"{module.__name__}.{name}.{member}", getattr(found, member)


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("cmcore")]
    names = {name for base in ours for name in vars(base)}
    names -= {"__init__"} if cls.__name__ in OPAQUE else set()
    return sorted(name for name in names if not name.startswith("_") or name in OPERATORS)
