"""The models that `compare` is given: as columns of the same rows, or as a file each."""

from __future__ import annotations

import copy
from argparse import Namespace
from pathlib import Path

from cmcore._cli.inputs import (
    check_has_columns,
    counted,
    counting_options,
    input_files,
    reading_options,
)
from cmcore._ingest.files import count_models, open_files
from cmcore._ingest.score_files import count_scores
from cmcore._io.paths import find_files
from cmcore._model.tally import Tally
from cmcore._statistics.pairing import Triples


def models_of(arguments: Namespace) -> tuple[list[str], list[Tally], list[Triples] | None]:
    """Their names and counts, and for columns of labels, each one's samples beside the first's."""
    columns: list[str] = arguments.score or arguments.pred or []
    with input_files(arguments) as paths:
        if len(columns) < 2:
            return arguments.files, _of_files(paths, arguments), None
        for flag in ("unpaired", "id", "multilabel"):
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
        with open_files(paths, roles, options, **reading_options(arguments)) as tables:
            if not arguments.score:
                return columns, *count_models(tables, options)
            options["keep_samples"] = not arguments.group
            sweeps = count_scores(tables, options, [[role] for role in tables.roles("score")])
            return columns, [x.tally() for x in sweeps], None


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
