"""Runs the documents' examples, in a scratch copy of the scripts.

    python .ci/examples.py              the README's Python and `sh` blocks
    python .ci/examples.py docs/*.md    then the `sh` blocks of these pages too

A `console` block shows a command that is not run here: it installs, downloads, takes long, or needs
the reader's own files.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def blocks(page: Path, language: str) -> list[str]:
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def main() -> None:
    readme = PROJECT / "README.md"
    if not blocks(readme, "python") or not blocks(readme, "sh"):
        sys.exit("The README should have both Python and shell examples.")
    commands = [[sys.executable, "-c", code] for code in blocks(readme, "python")]
    for page in (readme, *map(Path, sys.argv[1:])):
        commands += [["bash", "-ec", code] for code in blocks(page, "sh")]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("configs", "examples"):
            shutil.copytree(PROJECT / folder, Path(scratch, folder))
        for script in PROJECT.glob("*.py"):
            shutil.copy(script, scratch)
        for command in commands:
            print(command[-1], flush=True)
            subprocess.run(command, cwd=scratch, env=os.environ | {"PATH": path}, check=True)


if __name__ == "__main__":
    main()
