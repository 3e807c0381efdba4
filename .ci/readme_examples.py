"""Runs the README's Python blocks and its `sh` blocks, in a scratch copy of the scripts.

A `console` block shows a command that is not run here: it installs, downloads or takes long.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def main() -> None:
    readme = (PROJECT / "README.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    if {language for language, _ in blocks} != {"python", "sh"}:
        sys.exit("The README should have both Python and shell examples.")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(PROJECT / "configs", Path(scratch, "configs"))
        for script in ("train.py", "calibrate.py"):
            shutil.copy(PROJECT / script, scratch)
        for language, code in blocks:
            print(code, flush=True)
            runner = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
            subprocess.run(
                [*runner, code], cwd=scratch, env=os.environ | {"PATH": path}, check=True
            )


if __name__ == "__main__":
    main()
