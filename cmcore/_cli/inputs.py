"""The files that the command is given, and the options that its flags stand for."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._functions.load import AnyAccumulator, load
from cmcore._functions.merge import merge
from cmcore._functions.read import read
from cmcore._ingest.stored_matrix import holder_of_file
from cmcore._io.atomic import COUNTS_FILE, PAGE, check_replaceable
from cmcore._io.paths import copied, find_files
from cmcore._io.tables.headers import listed
from cmcore._io.tables.rows import Tables
from cmcore._io.tables.source import file_options
from cmcore._meaning.identity import is_word
from cmcore._model.errors import InputError
from cmcore._model.labels import as_number_if_spelt
from cmcore._model.messages import advice, file_named
from cmcore._model.presets import changed

_ROLES = ("pred", "score", "true", "group", "count", "id")
_OUTPUTS = {"save": COUNTS_FILE, "html": PAGE}


@contextlib.contextmanager
def input_files(arguments: Namespace) -> Iterator[list[Path]]:
    others = [name for name in arguments.files if name != "-"]
    paths = find_files(others) if others else []
    truth = find_files(arguments.truth_file) if getattr(arguments, "truth_file", None) else []
    if "-" not in arguments.files:
        check_outputs(arguments, [*paths, *truth])
        yield paths
        return
    check_outputs(arguments, [*paths, *truth, 0])
    with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
        piped = copied(sys.stdin.buffer, Path(folder, "input.csv"))
        arguments.file_names = {piped: "standard input"}
        yield [*paths, piped]


def check_outputs(arguments: Namespace, inputs: Iterable[Path | int]) -> None:
    """Before anything is read or written. An input may be a file's descriptor."""
    taken = {_identity(path): "an input" for path in inputs}
    for flag in ("save", "plot", "html"):
        if (name := getattr(arguments, flag, None)) is not None:
            name += ".png" if flag == "plot" and not Path(name).suffix else ""
            if (other := taken.get(identity := _identity(Path(name)))) and not _is_stream(name):
                raise InputError(
                    f"--{flag} would overwrite "
                    + file_named(name)
                    + f", which is {other}; give another path"
                )
            if flag in _OUTPUTS:  # a picture's suffix is its type
                check_replaceable(name, _OUTPUTS[flag])
            taken[identity] = f"the path of --{flag} too"


def _identity(path: Path | int) -> object:
    try:
        return os.stat(path)[1:3]
    except OSError:
        return path if isinstance(path, int) else path.resolve()


def _is_stream(name: str) -> bool:
    return os.path.exists(name) and not os.path.isfile(name)


def counted(paths: list[Path], arguments: Namespace) -> Any:
    """All the files together, whether they hold predictions, matrices or saved counts."""
    saved, others = ([x for x in paths if (x.suffix == ".cmcore") == it] for it in (True, False))
    parts: list[Any] = [saved_counts(path, arguments) for path in saved]
    if unnamed := [x for x in saved if others and x not in map(Path, arguments.files)]:
        raise InputError(
            file_named(unnamed[0]) + " lies among the predictions, and may hold their counts; to "
            "add it, name it, and otherwise give a pattern such as '*.csv'"
        )
    if getattr(arguments, "background", None) and not arguments.matrix:
        raise ValueError("--background is for a stored matrix, with --matrix")
    if arguments.matrix:
        parts += [_stored_matrix(path, arguments) for path in others]
    elif others:
        check_has_columns(others, arguments)
        options = counting_options(arguments) | reading_options(arguments)
        options |= {x: getattr(arguments, x) for x in (*_ROLES, "multilabel")}
        if arguments.intervals and len(arguments.score or ()) > 1 and not arguments.count:
            options["keep_samples"] = True  # for the averages' intervals
        if arguments.multilabel and arguments.average == "samples":
            options["keep_samples"] = True
        parts.append(read(others, **options))
    return merge(parts) if len(parts) > 1 else parts[0]


def _stored_matrix(path: Path, arguments: Namespace) -> AnyAccumulator:
    for flag in (*_ROLES, "multilabel", "truth_file", "on", "ignore", "threshold"):
        if (given := getattr(arguments, flag)) is not None and given is not False:
            raise ValueError(f"--{flag.replace('_', '-')} is for rows of samples, not for --matrix")
    reading, options = (
        file_options(arguments.encoding, arguments.sheet),
        counting_options(arguments),
    )
    options["background"] = {None: None, "yes": True, "no": False}[arguments.background]
    kind = BoxConfusionMatrix if options["background"] else ConfusionMatrix
    return kind._over(holder_of_file(path, arguments.matrix, reading, options))


def check_has_columns(paths: list[Path], arguments: Namespace) -> None:
    score = getattr(arguments, "score", None)
    if arguments.pred is not None and score is not None:
        raise ValueError("give --pred or --score, not both")
    if arguments.true is None or (arguments.pred is None and score is None):
        options = file_options(arguments.encoding, arguments.sheet)
        with contextlib.closing(Tables(paths, {}, options)) as tables, tables.source(0) as source:
            said = f", name its columns with --pred and --true; {listed(source.names)}"
        others = advice("; scores go in {}", "score") + advice(
            ", and a stored matrix needs {}", "matrix"
        )
        raise InputError("to read " + file_named(paths[0]) + said + others)


def reading_options(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("encoding", "sheet", "on")}
    return options | {"truth": arguments.truth_file}


def counting_options(arguments: Namespace) -> dict[str, Any]:
    names = arguments.labels if any(map(is_word, arguments.labels or ())) else ()

    def label(text: str | None) -> Any:
        return text or None if text in names else as_number_if_spelt(text or None)

    options = {
        "labels": arguments.labels and (names or list(map(label, arguments.labels))),
        "catch_all": arguments.catch_all,
        "ignore_index": arguments.ignore and list(map(label, arguments.ignore)),
        "on_invalid": "skip" if getattr(arguments, "skip_invalid", False) else "raise",
        "threshold": arguments.threshold,
        "score_type": arguments.score_type,
        "positive": label(arguments.positive),
    }
    return {name: x for name, x in options.items() if x is not None}


def saved_counts(path: Path, arguments: Namespace) -> AnyAccumulator:
    """With the flags that can still apply to them. The others must hold for them already."""
    counts, options = load(path), counting_options(arguments)
    spec, changes = counts._spec, dict[str, Any]()
    if arguments.skip_invalid:
        changes["on_invalid"] = "skip"
    if arguments.positive is not None and spec.cuts is None and "positive" in spec.arguments:
        is_name = arguments.positive in (spec.classes.names or ())
        changes["positive"] = arguments.positive if is_name else options.get("positive")
    if arguments.score_type == "raw" and spec.is_sweep and not spec.has_logits:
        changes["score_type"] = "raw"
    second = spec.classes.label(
        min(1, spec.classes.size - 1) if spec.positive is None else spec.positive
    )
    ignored = []
    if "ignore_index" in options and "ignore_index" in spec.arguments:
        ignored = changed(spec, ignore_index=options["ignore_index"]).arguments["ignore_index"]
    holds = {
        "positive": "positive" in changes
        or (spec.asks is None and arguments.positive == str(second)),
        "labels": arguments.labels == [str(x) for x in counts.labels[: spec.reported.proper]],
        "ignore": bool(ignored)
        and set(map(str, ignored)) <= set(map(str, spec.arguments["ignore_index"])),
        "catch_all": arguments.catch_all == spec.arguments.get("catch_all"),
        "threshold": spec.is_sweep or (arguments.threshold,) == spec.cuts,
        "score_type": arguments.score_type == spec.arguments.get("score_type")
        or (arguments.score_type == "raw" and not spec.has_logits),
        "group": spec.groups is not None,
        "id": spec.keep_samples,
        "truth_file": False,
    }
    for name in (
        name for name, does in holds.items() if getattr(arguments, name) is not None and not does
    ):
        raise InputError(
            advice("{}", name)
            + " cannot apply to "
            + file_named(path)
            + ", which was counted without it; "
            "count the predictions again, or leave it out"
        )
    return counts._over(counts._holder.copy(**changes)) if changes else counts
