"""PyTorch tensors and pandas objects as NumPy arrays, without importing either library."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_pandas(values: Any, *class_names: str) -> bool:
    """Whether `values` is of one of these pandas classes. If it is, pandas is already loaded."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, tuple(getattr(pandas, x) for x in class_names))


def _is_tensor(values: Any) -> bool:
    return hasattr(type(values), "detach") and hasattr(type(values), "is_floating_point")


def _from_tensor(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().cpu().to_dense()
    # NumPy has neither bfloat16 nor the 8-bit floats.
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _from_pandas(values: Any) -> NDArray[Any]:
    """A missing value of any dtype becomes NaN."""
    dtypes = list(values.dtypes) if values.ndim == 2 else [values.dtype]
    numeric = all(dtype.kind in "iufb" for dtype in dtypes)
    if numeric and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return values.to_numpy()
    if numeric:
        return values.astype("float64").to_numpy()
    return np.where(np.asarray(values.isna()), np.nan, np.asarray(values.astype(object)))


def from_foreign(values: Any) -> Any:
    """Converts a tensor, a list of tensors or a pandas object. Anything else is left as it is."""
    if _is_tensor(values):
        return _from_tensor(values)
    if isinstance(values, list | tuple) and values and _is_tensor(values[0]):
        return [from_foreign(item) for item in values]
    if is_pandas(values, "DataFrame", "Series", "Index", "Categorical"):
        return _from_pandas(values)
    return values
