"""Words an error or a warning for the command, from the options, files and rows that it names."""

from __future__ import annotations

import shlex
from argparse import Namespace

from cmcore._model.messages import Mention, message_of

_FLAGS = {"ignore_index": "ignore", "on_invalid": "skip_invalid", "by_group": "group"}
_FLAGS |= {"truth": "truth_file", "rows": "matrix"}  # others have the option's name


def worded(problem: BaseException, arguments: Namespace) -> str:
    def word(mention: Mention) -> str | None:
        if mention.field == "file":
            return str(arguments.file_names.get(mention.value, mention.words))
        if mention.field == "row":
            return arguments.row_names[mention.value] if arguments.row_names else mention.words
        flag = _FLAGS.get(mention.value, mention.value)
        if flag not in arguments:
            return None
        return shlex.join([f"--{flag.replace('_', '-')}", *map(str, mention.setting)])

    return message_of(problem).worded(word)
