"""A hash of the user's own Python files, so that an edited method is fitted again."""

import ast
import contextlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from transts_jax.experiments.workdir import digest

_NOT_OWN = Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve()


def own_code_digest(files: Iterable[Path]) -> str:
    """Hashes these files, and every module of the user's that is loaded or that they could load.

    A method can depend on any line of them, such as a constant or the call that registers it.
    """
    modules = (x for name, x in list(sys.modules.items()) if not name.startswith("__"))
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    waiting, sources = [*files, *(Path(x) for x in loaded if isinstance(x, str))], {}
    while waiting:
        path = waiting.pop()
        if _is_own(path) and (path := path.resolve()) not in sources:
            sources[path] = path.read_bytes()
            waiting += _imported_beside(path, sources[path])
    return digest(repr(sorted(sources.values())))


def _is_own(path: Path) -> bool:
    if path.suffix != ".py" or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return path.is_file() and not any(path.resolve().is_relative_to(x) for x in _NOT_OWN)


def _imported_beside(path: Path, source: bytes) -> Iterator[Path]:
    """An import inside a function has not happened yet when a study is planned."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                for alias in node.names:
                    place = path.parent
                    for part in filter(None, f"{package}.{alias.name}".split(".")):
                        place /= part
                        yield from (place.with_suffix(".py"), place / "__init__.py")
