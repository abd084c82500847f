"""The public names and signatures as plain data, and what would break a program that uses them."""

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
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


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


def describe():
    """{dotted name: [[parameter, kind, its default's text or None], ...], or None for a value}"""
    return {name: _parameters(found) for name, found in public_objects()}


def flags():
    """{subcommand and flag: [how many values it takes, its default, its choices]}"""
    from cmcore._cli.arguments import parser

    return {
        f"{command} {name}": [action.nargs, action.default, action.choices and list(action.choices)]
        for command, own in parser()._subparsers._group_actions[0].choices.items()
        for action in own._actions
        for name in action.option_strings or [action.dest]
    }


def _parameters(found):
    if not inspect.isroutine(found):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(found).parameters.values()
    ]


def breaks(released, current):
    """Each way in which a call that `released` allows would fail or change under `current`."""
    for name, old in released.items():
        if name not in current:
            yield f"{name} is gone"
        elif (old is None) != (current[name] is None):
            yield f"{name} changed between a function and a value"
        elif old is not None:
            yield from (f"{name}: {fault}" for fault in _signature_breaks(old, current[name]))


def _signature_breaks(old, new):
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if kind in VARIADIC:
            if kind not in [new_kind for _, new_kind, _ in new]:
                yield f"*{name} is gone"
        elif name not in by_name:
            yield f"{name} is gone"
        else:
            new_place, new_kind, new_default = by_name[name]
            if kind in POSITIONAL and (new_place != place or new_kind not in POSITIONAL):
                yield f"{name} moved"
            if kind != new_kind == "POSITIONAL_ONLY":
                yield f"{name} cannot be named"
            if default not in (None, new_default):
                yield f"the default of {name} changed"
    known = {name for name, _, _ in old}
    for name, kind, default in new:
        if name not in known and default is None and kind not in VARIADIC:
            yield f"{name} is new and required"
