"""Tells COCO's files from YOLO's folders, and reads either."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import Options
from cmcore._files.paths import file_options
from cmcore._kinds.boxes.coco import ImageFiles, read_coco
from cmcore._kinds.boxes.yolo import read_yolo


def are_files(targets: Any) -> bool:
    """A path, or the content of COCO's annotations."""
    is_loaded = isinstance(targets, Mapping) and "annotations" in targets
    return is_loaded or isinstance(targets, (str, os.PathLike))


def read_images(preds: Any, targets: Any, options: Options, encoding: str = "utf-8") -> ImageFiles:
    """Its options are these, and those that the files imply."""
    paths = [Path(x) for x in (targets, preds) if isinstance(x, (str, os.PathLike))]
    if any(x.is_dir() for x in paths):
        if len(paths) < 2 or not all(x.is_dir() for x in paths):
            other = next((x for x in paths if not x.is_dir()), paths[0])
            cause = "has no folder beside it" if other.exists() else "does not exist"
            raise InputError(
                f"{other} {cause}; give two folders of YOLO's, or two files of COCO's", file=other
            )
        encoding, skips = file_options(encoding, None).encoding, options.get("on_invalid") == "skip"
        files = read_yolo(paths[0], paths[1], options.get("labels"), encoding, skips)
    elif options.get("labels") is not None:
        raise InputError(
            Hint("{}", "labels="), " is for YOLO's folders; COCO's files name their classes"
        )
    else:
        files = read_coco(targets, preds)
    return files._replace(options=options | files.options)
