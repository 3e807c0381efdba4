"""What the commands print, and where they may write."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# The library's advice names keywords, which a user of the command knows as flags.
_FLAG_FOR_KEYWORD = {
    r"(?<![\w-])transition=": "--transition",
    r"(?<![\w-])probs=": "--kind probs",
    r"(?<![\w-])noise_rate=0\b": "--clean-labels",
    r"(?<![\w-])method='auto'": "--method auto",
    r"(?<![\w-])identity_mix=0\.1": "--option identity_mix=0.1",
    r"(?<![\w-])bounds=": "--option bounds=LOW,HIGH",
    r"(?<=aise )percentile": "--percentile",
}


def print_json(value: Any) -> None:
    """Prints strict JSON: arrays become lists, and NaN and infinity become null."""
    from transts_jax.api.storage import to_plain

    print(json.dumps(to_plain(value), indent=2, allow_nan=False))


def with_flags(message: str) -> str:
    """Rewords a message of the library for someone who is using the command."""
    for keyword, flag in _FLAG_FOR_KEYWORD.items():
        message = re.sub(keyword, flag, message)
    return message


def check_output(output: Path, inputs: Iterable[Path | str | None]) -> None:
    """Raises if `output` is a folder or one of the inputs. Inputs that are no file are skipped."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give --out the name of a file.")
    if blocking := [folder for folder in output.parents if folder.is_file()]:
        raise ValueError(f"--out cannot lie within {blocking[0]}, which is a file.")
    if not output.exists():
        return
    if not output.is_file():
        raise ValueError(f"{output} is not an ordinary file. Give --out the name of one.")
    for source in inputs:
        if source is not None and Path(source).is_file() and output.samefile(source):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another --out.")
