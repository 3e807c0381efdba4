"""The name of a study's run, which follows from everything that decides its training."""

import functools
import hashlib
import json
from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.core.problems import needs_extra
from transts_jax.experiments.workdir import OWN_DATA, changes, digest


def run_name(config: ConfigDict) -> str:
    """Published data may move. A user's files count by their place and by what they hold."""
    with needs_extra("train", "A study"):
        from transts_jax.data import DATASETS
    identity = {field: new for field, (_, new) in changes({}, config).items()}
    data, train, noise = config.data, config.train, config.noise
    is_own = data.name in OWN_DATA or not DATASETS.is_built_in(data.name)
    for field, place in {"data.dir": is_own and data.dir, "noise.matrix": noise.matrix}.items():
        if place:
            path = Path(place).expanduser().resolve()
            identity[field] = str(path), _contents(path)
    parts = (
        data.name,
        noise.kind if noise.kind == "none" else f"{noise.kind}{100 * noise.rate:g}",
        config.model.name,
        train.loss if train.method == "standard" else train.method,
        f"seed{config.seed}",
        digest(json.dumps(identity, sort_keys=True)),
    )
    return "-".join(parts)


@functools.cache
def _contents(path: Path) -> str:
    """A file's hash. In a folder, reading every image would be slow, so most count by size."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not path.is_dir():
        return "missing"
    from transts_jax.data.image_files import files_under

    files = {
        name: _contents(path / name) if name.endswith(".npz") else (path / name).stat().st_size
        for name in files_under(path)
    }
    return digest(json.dumps(files))
