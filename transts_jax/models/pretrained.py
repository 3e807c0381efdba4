"""Filling an ImageNet ResNet with weights trained in PyTorch, from a safetensors file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util
from numpy.typing import NDArray

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".npz")

# From our names to those that timm and torchvision share.
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_LAYERS = {"stem_conv": "conv1", "stem_norm": "bn1", "head": "fc"}
_BLOCK_LAYERS = {"shortcut_conv": "downsample.0", "shortcut_norm": "downsample.1"}


def load_pretrained(variables: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Returns the variables of `resnet50_imagenet` or `resnet18_imagenet`, with pretrained weights.

    Args:
        variables: Fresh "params" and "batch_stats", as NumPy or JAX arrays. They are not changed.
        source: The path of a safetensors file with timm's or torchvision's names, or the name of
            a Hugging Face model that has one, such as "timm/resnet50.a1_in1k".

    Returns:
        A tree of the same form. It keeps the fresh head unless the source has one of that size.

    Raises:
        FileNotFoundError: There is no such file, or it cannot be downloaded.
        ValueError: The file is damaged, or does not fit the network.
    """
    fresh = traverse_util.flatten_dict(dict(variables))
    stem = fresh.get(("params", "stem_conv", "kernel"))
    if stem is None or stem.shape[:2] != (7, 7):
        raise ValueError(
            "Pretrained weights fit only the model 'resnet50_imagenet' or 'resnet18_imagenet'."
        )
    depth = sum(leaf == "kernel" and "shortcut" not in layer for _, layer, leaf in fresh)
    tensors = _read(_locate(source))

    filled = dict(fresh)
    for path, value in fresh.items():
        name = _pytorch_name(*path[1:])
        tensor = tensors.pop(name, None)
        if tensor is not None:
            tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        if tensor is not None and tensor.shape == value.shape:
            filled[path] = np.ascontiguousarray(tensor, value.dtype)
        elif path[1] != "head":
            found = "is missing" if tensor is None else f"has shape {tensor.shape}"
            raise ValueError(
                f"{source} does not fit this ResNet-{depth}: {name} {found}, and the network "
                f"needs {value.shape}. Check the architecture, the width and the images' channels."
            )
    # A deeper ResNet has every tensor of a shallower one, so only the leftovers tell them apart.
    if unused := sorted(name for name in tensors if not name.endswith("num_batches_tracked")):
        raise ValueError(
            f"{source} is not a ResNet-{depth}: it has extra tensors such as {unused[0]}."
        )
    return {**variables, **traverse_util.unflatten_dict(filled)}


def _pytorch_name(layer: str, leaf: str) -> str:
    if match := re.fullmatch(r"stage(\d+)_block(\d+)_(\w+)", layer):
        stage, block, part = match.groups()
        part = _BLOCK_LAYERS.get(part, part.replace("norm", "bn"))
        return f"layer{stage}.{int(block) - 1}.{part}.{_LEAVES[leaf]}"
    return f"{_LAYERS[layer]}.{_LEAVES[leaf]}"


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    elif not path.exists() and _HUB_NAME.fullmatch(source) and path.suffix not in _FILE_SUFFIXES:
        return _download(source)
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file {path}. Give a safetensors file, or a Hugging Face name such as "
            "timm/resnet50.a1_in1k."
        )
    return path


def _download(name: str) -> Path:
    # Imported late, because it is slow to import and a local file does not need it.
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # Its errors share no base class, and vary with its HTTP library.
        raise FileNotFoundError(
            f"Cannot download model.safetensors of {name} from Hugging Face "
            f"({type(error).__name__}). Check the name and the connection, or give a file's path."
        ) from error


def _read(path: Path) -> dict[str, NDArray[Any]]:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is truncated or is not a safetensors file. Download it again; PyTorch's "
            "pickled files are never read."
        ) from error
