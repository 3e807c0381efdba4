"""Reading pickled arrays without letting the file run code."""

import io
import pickle
from typing import Any

import numpy as np

# Asking NumPy what it pickles with avoids importing its private modules.
_CONSTRUCTORS = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.int64(0).__reduce__()[0],
    "numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
_ALLOWED = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    # Protocol 2 stores bytes as Latin-1 text. The real function would load any codec named.
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    **{
        f"numpy.{core}.{name}": constructor
        for core in ("core", "_core")  # NumPy 1 and 2.
        for name, constructor in _CONSTRUCTORS.items()
    },
}


class _ForbiddenError(Exception):
    pass


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise _ForbiddenError(f"{module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def unpickle_arrays(content: bytes, origin: str) -> dict[str, Any]:
    """Returns a pickled dict of arrays and plain values. `origin` names the file in errors."""
    try:
        # Latin-1 reads what Python 2 wrote.
        loaded = _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()
    except _ForbiddenError as error:
        raise ValueError(
            f"{origin} asks to run {error}, and only NumPy arrays are allowed. "
            "Fetch it again from its publisher."
        ) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"{origin} is damaged ({error}). Fetch it again.") from error
    if not isinstance(loaded, dict):
        raise ValueError(f"{origin} holds a {type(loaded).__name__}, not a dict. Fetch it again.")
    return {
        key.decode("latin1") if isinstance(key, bytes) else key: value
        for key, value in loaded.items()
    }
