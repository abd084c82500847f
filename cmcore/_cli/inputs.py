"""The files and models that the command is given, and the options that its flags stand for."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cmcore._analyses.read import AnyAccumulator, load, merge, read
from cmcore._core.classes import as_number_if_spelt, is_word
from cmcore._core.errors import Hint, InputError
from cmcore._core.spec import Spec, changed, excluding
from cmcore._core.tally import Tally
from cmcore._core.writing import COUNTS_FILE, PAGE, check_replaceable
from cmcore._files.opening import ReadingOptions, open_files, with_left_out
from cmcore._files.paths import copied, file_options, find_files
from cmcore._files.source import listed
from cmcore._files.tables import Tables
from cmcore._kinds.base import accumulator_over
from cmcore._kinds.matrix.from_data import count_models
from cmcore._kinds.matrix.from_matrix import holder_of_file
from cmcore._kinds.sweep.files import count_scores
from cmcore._stats.comparison import Triples

_ROLES = ("pred", "score", "true", "group", "count", "id")
_OF_ROWS = ("truth_file", "on", "skip_unpaired", "where", "extract", "map")
_OUTPUTS = {"save": COUNTS_FILE, "html": PAGE}


@contextlib.contextmanager
def input_files(arguments: Namespace) -> Iterator[list[Path]]:
    others = [name for name in arguments.files if name != "-"]
    paths = find_files(others) if others else []
    truth = find_files(arguments.truth_file) if getattr(arguments, "truth_file", None) else []
    picked_on = find_files(arguments.pick_on) if getattr(arguments, "pick_on", None) else []
    if {*map(_identity, picked_on)} & {*map(_identity, paths)}:
        raise InputError(
            "--pick-on names a file that is also reported on, which would flatter the model; "
            "without it, the figures are cross-fitted"
        )
    if "-" not in arguments.files:
        check_outputs(arguments, [*paths, *truth, *picked_on])
        yield paths
        return
    check_outputs(arguments, [*paths, *truth, *picked_on, 0])
    with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
        piped = copied(sys.stdin.buffer, Path(folder, "input.csv"))
        arguments.piped = piped
        yield [*paths, piped]


def check_outputs(arguments: Namespace, inputs: Iterable[Path | int]) -> None:
    """Before anything is read or written. An input may be a file's descriptor."""
    taken = {_identity(path): "an input" for path in inputs}
    for flag in ("save", "plot", "html"):
        if (name := getattr(arguments, flag, None)) is not None:
            name += ".png" if flag == "plot" and not Path(name).suffix else ""
            if (other := taken.get(identity := _identity(Path(name)))) and not _is_stream(name):
                raise InputError(
                    f"--{flag} would overwrite {name}, which is {other}; give another path",
                    file=name,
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
            f"{unnamed[0]}"
            " lies among the predictions, and may hold their counts; to "
            "add it, name it, and otherwise give a pattern such as '*.csv'",
            file=unnamed[0],
        )
    if getattr(arguments, "background", None) and not arguments.matrix:
        raise ValueError("--background is for a stored matrix, with --matrix")
    if arguments.matrix:
        parts += [_stored_matrix(path, arguments) for path in others]
    elif others:
        check_has_columns(others, arguments)
        options = counting_options(arguments) | reading_options(arguments)
        options |= {x: getattr(arguments, x) for x in (*_ROLES, "multilabel")}
        if (
            arguments.intervals
            and arguments.score
            and not arguments.count
            and (len(arguments.score) > 1 or arguments.multilabel)
        ):
            options["keep_samples"] = True  # for the averages' intervals
        if arguments.top_label:
            options["top_label"] = True
        if arguments.multilabel and arguments.average == "samples":
            options["keep_samples"] = True
        parts.append(read(others, **options))
    return with_excluded(merge(parts) if len(parts) > 1 else parts[0], arguments)


def _stored_matrix(path: Path, arguments: Namespace) -> Any:
    for flag in (*_ROLES, "multilabel", "ignore", "threshold", "top_label", *_OF_ROWS):
        if (given := getattr(arguments, flag)) is not None and given is not False:
            raise ValueError(f"--{flag.replace('_', '-')} is for rows of samples, not for --matrix")
    reading = file_options(arguments.encoding, arguments.sheet)
    options = counting_options(arguments)
    options["background"] = {None: None, "yes": True, "no": False}[arguments.background]
    return accumulator_over(holder_of_file(path, arguments.matrix, reading, options))


def check_has_columns(paths: list[Path], arguments: Namespace) -> None:
    score = getattr(arguments, "score", None)
    if arguments.pred is not None and score is not None:
        raise ValueError("give --pred or --score, not both")
    if arguments.truth_file is not None:  # as files of {id: label} have it
        arguments.true = arguments.true or ["label"]
        arguments.pred = "label" if arguments.pred is None and score is None else arguments.pred
    if arguments.true is None or (arguments.pred is None and score is None):
        options = file_options(arguments.encoding, arguments.sheet)
        with contextlib.closing(Tables(paths, {}, options)) as tables, tables.source(0) as source:
            said = f", name its columns with --pred and --true; {listed(source.names)}"
        raise InputError(
            f"to read {paths[0]}{said}",
            Hint("; scores go in {}", "score"),
            Hint(", and a stored matrix needs {}", "matrix"),
            file=paths[0],
        )


def reading_options(arguments: Namespace) -> dict[str, Any]:
    names = ("encoding", "sheet", "on", "skip_unpaired", "extract")
    where, replacements = dict[str, list[str]](), dict[str, str]()
    for column, value in _pairs(arguments.where, "--where", "split=test"):
        where.setdefault(column, []).append(value)
    for old, new in _pairs(arguments.map, "--map", "a=A"):
        if replacements.setdefault(old, new) != new:
            raise ValueError(f"--map replaces {old!r} twice")
    options = {"truth": arguments.truth_file, "where": where, "map": replacements}
    return options | {name: getattr(arguments, name) for name in names}


def _pairs(words: list[str] | None, flag: str, example: str) -> Iterator[tuple[str, str]]:
    for word in words or ():
        name, sign, value = word.partition("=")
        if not sign or name.endswith(("!", "<", ">")):
            raise ValueError(f"{flag} takes pairs such as {example}, not {word!r}")
        yield name, value


def excluded(spec: Spec, arguments: Namespace) -> list[Any]:
    """The classes that --exclude names."""
    by_text = {str(label): label for label in spec.reported.labels()} if arguments.exclude else {}
    return [by_text.get(text, as_number_if_spelt(text)) for text in arguments.exclude or ()]


def with_excluded(counts: Any, arguments: Namespace) -> Any:
    if not arguments.exclude:
        return counts
    changes = excluding(counts._spec, excluded(counts._spec, arguments))
    return counts._over(counts._holder.copy(**changes))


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
    if arguments.positive is not None and spec.thresholds is None and "positive" in spec.arguments:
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
        or (spec.table_for_each is None and arguments.positive == str(second)),
        "labels": arguments.labels == [str(x) for x in counts.labels[: spec.reported.proper]],
        "ignore": bool(ignored)
        and set(map(str, ignored)) <= set(map(str, spec.arguments["ignore_index"])),
        "catch_all": arguments.catch_all == spec.arguments.get("catch_all"),
        "threshold": spec.is_sweep or (arguments.threshold,) == spec.thresholds,
        "score_type": arguments.score_type == spec.arguments.get("score_type")
        or (arguments.score_type == "raw" and not spec.has_logits),
        "group": spec.groups is not None,
        "id": spec.keep_samples,
        "top_label": spec.top_label,
        **dict.fromkeys(_OF_ROWS, False),
    }
    for name, does_hold in holds.items():
        if (given := getattr(arguments, name)) is not None and given is not False and not does_hold:
            cause = f" cannot apply to {path}, which was counted without it"
            cure = "; count the predictions again, or leave it out"
            raise InputError(Hint("{}", name), cause, cure, file=path)
    return counts._over(counts._holder.copy(**changes)) if changes else counts


def models_of(arguments: Namespace) -> tuple[list[str], list[Tally], list[Triples] | None]:
    """Their names and counts, and for columns of labels, each one's samples beside the first's."""
    models = arguments.models or [[name] for name in arguments.pred or ()]
    if len(models) == 1 and not (arguments.id or arguments.unpaired):  # each column is then one
        models = [[name] for name in models[0]]
    columns = [" ".join(own) for own in models]
    with input_files(arguments) as paths:
        if len(columns) < 2:
            return arguments.files, _of_files(paths, arguments), None
        for flag in ("unpaired", "id", "multilabel", "top_label"):
            if getattr(arguments, flag):
                raise ValueError(
                    f"--{flag} is for a file for each model, with one column of predictions"
                )
        check_has_columns(paths, arguments)
        if arguments.score and (arguments.threshold is not None or arguments.catch_all is not None):
            raise ValueError("to compare matrices, give the scores as --pred with --threshold")
        if len(set(columns)) < len(columns) > 2:
            raise ValueError("name each model's column once")
        roles = {x: getattr(arguments, x) for x in ("pred", "score", "true", "group", "count")}
        options = counting_options(arguments)
        with open_files(
            paths, roles, options, ReadingOptions(**reading_options(arguments))
        ) as tables:
            if arguments.score:
                options["keep_samples"], triples = True, None
                each = iter(tables.roles("score"))
                sweeps = count_scores(
                    tables, options, [[next(each) for _ in own] for own in models]
                )
                tallies = [x.tally() for x in sweeps]
            else:
                tallies, triples = count_models(tables, options)
    if arguments.exclude:
        spec = tallies[0].spec
        changes = excluding(spec, excluded(spec, arguments))
        tallies = [x.under(changed(x.spec, **changes)) for x in tallies]
    return columns, [with_left_out(x, tables) for x in tallies], triples


def _of_files(paths: list[Path], arguments: Namespace) -> list[Tally]:
    are_saved = all(path.suffix == ".cmcore" for path in paths)
    if len(arguments.files) < 2 or not (arguments.unpaired or arguments.id or are_saved):
        raise ValueError(
            "give --pred twice, or --score, for the first model and then for the others; or a file "
            "for each model, with --id to pair their samples or --unpaired"
        )
    if len(set(arguments.files)) < len(arguments.files) > 2:
        raise ValueError("name each model's file once")
    own = copy.copy(arguments)
    own.pred, own.matrix, own.intervals = arguments.pred and arguments.pred[0], None, False
    tallies = []
    for name in arguments.files:
        with counted(
            paths[-1:] if name == "-" else find_files(name), own
        )._holder.reading() as tally:
            tallies.append(tally.copy())
    return tallies
