"""Opening a saved calibrator or corrector."""

from typing import Any

import numpy as np

from transts_jax.api import storage
from transts_jax.api.calibrator import Calibrator
from transts_jax.api.corrector import Corrector
from transts_jax.core.files import PathLike


def load(path: PathLike) -> Calibrator:
    """Reads what `Calibrator.save` wrote. A saved NPC comes back as a `Corrector`."""
    loaded = _build(storage.read(path))
    # One trial row finds missing or misshapen parameters now, while the file can be named.
    try:
        trial: dict[str, Any] = {"logits": np.arange(loaded.num_classes)[None]}
        if loaded.embedding_size is not None:
            trial["embeddings"] = np.zeros((1, loaded.embedding_size))
        _, confidence = loaded.predict_top(**trial)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} has params that do not suit its method: {error!r}.") from error
    if not np.isfinite(confidence).all():
        raise ValueError(f"{path} has params that give no finite probabilities.")
    return loaded


def _build(fields: dict[str, Any]) -> Calibrator:
    if "calibrator" not in fields:
        return Calibrator(**fields)
    inner = fields.pop("calibrator")
    return Corrector(**fields, calibrator=Calibrator(**inner) if inner else None)
