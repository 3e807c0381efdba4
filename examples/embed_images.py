"""Embeds images with a pretrained ResNet, and writes the file that configs/features.py trains on.

    python examples/embed_images.py photos/ photos.npz     a folder for each class
    python examples/embed_images.py cifar10 cifar10.npz    a built-in data set
    python calibrate.py --config=configs/features.py --config.data.dir=cifar10.npz

It needs no PyTorch, and downloads 47 MB of weights from the Hugging Face hub.
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from transts_jax.core.problems import exit_on_user_error
from transts_jax.core.progress import progress_bar
from transts_jax.data import DATASETS, Dataset, Images, Preprocessing, Source, read_batches
from transts_jax.models import MODELS
from transts_jax.models.pretrained import load_pretrained

WEIGHTS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
BATCH_SIZE = 32

Embedder = Callable[[np.ndarray], jax.Array]


def load_embedder(name: str, weights: str, side: int) -> Embedder:
    """Returns a function from a batch of pixels to the input of the network's last layer."""
    model = MODELS[f"{name}_imagenet"](num_classes=1000)
    init = functools.partial(model.init, train=False)
    shapes = jax.eval_shape(init, jax.random.key(0), jnp.zeros((1, side, side, 3)))
    fresh = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)

    @jax.jit
    def embed(variables: dict, pixels: jax.Array) -> jax.Array:
        colour = pixels[..., :3] if pixels.shape[3] >= 3 else pixels[..., :1].repeat(3, axis=3)
        images = IMAGENET.for_evaluation(colour)
        images = jax.image.resize(images, (len(images), side, side, 3), "cubic")
        return model.apply(variables, images, train=False).embedding

    return functools.partial(embed, jax.device_put(load_pretrained(fresh, weights)))


def embed_rows(embed: Embedder, images: Images, rows: np.ndarray) -> np.ndarray:
    """The last batch is filled up with repeats, so that the network compiles once."""
    batches = np.resize(rows, (-(-len(rows) // BATCH_SIZE), BATCH_SIZE))
    parts = []
    with progress_bar("Embedding", len(batches)) as advance:
        for pixels in read_batches(images, batches):
            parts.append(np.asarray(embed(pixels)))
            advance(f"{len(rows):,} images")
    return np.concatenate(parts)[: len(rows)]


def embed_dataset(embed: Embedder, dataset: Dataset, max_rows: int | None) -> dict:
    """Returns the arrays of the file, with all that the data set knows about its labels."""
    train, test = dataset.train, dataset.test
    splits = {"train": (train, np.arange(len(train))), "test": (test, np.arange(len(test)))}
    if dataset.val_rows is not None:
        splits["train"] = train, np.setdiff1d(np.arange(len(train)), dataset.val_rows)
        splits["val"] = train, dataset.val_rows
    clean = dataset.train_clean_labels if dataset.train_labels_noisy else train.labels

    arrays = {"class_names": np.array(dataset.class_names)}
    for name, (split, rows) in splits.items():
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:max_rows])
        arrays[f"{name}_features"] = embed_rows(embed, split.images, rows)
        arrays[f"{name}_labels"] = split.labels[rows]
        if split is train and clean is not None:
            arrays[f"{name}_clean_labels"] = clean[rows]
    if dataset.test_labels_noisy:
        # A file's test labels count as clean, so these rows go back to be held out again.
        for kind in ("features", "labels"):
            parts = [arrays[f"train_{kind}"], arrays.pop(f"test_{kind}")]
            arrays[f"train_{kind}"] = np.concatenate(parts)
    if dataset.class_map:
        classes = range(dataset.num_classes)
        arrays["class_map"] = np.array([dataset.class_map.get(x, x) for x in classes])
    if dataset.superclasses:
        arrays["superclasses"] = np.array(dataset.superclasses)
    return arrays


def load_images(name: str, folder: Path | None, side: int) -> Dataset:
    if name in DATASETS:
        dataset = DATASETS[name](Source(folder))
    elif Path(name).is_dir():
        dataset = DATASETS["image_folders"](Source(Path(name), image_size=side))
    else:
        raise ValueError(f"{name} is neither a folder nor one of {', '.join(DATASETS)}.")
    if dataset.train.holds_features:
        raise ValueError(f"{folder} holds features already.")
    return dataset


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", help="A folder with a folder for each class, or a data set.")
    parser.add_argument("output", type=Path, help="The .npz file to write.")
    parser.add_argument("--dir", type=Path, help="Where the named data set's files are.")
    parser.add_argument("--model", choices=WEIGHTS, default="resnet18")
    parser.add_argument("--weights", help="Another Hugging Face name, or a safetensors file.")
    parser.add_argument("--side", type=int, default=224, help="Images are scaled to this square.")
    parser.add_argument("--max-rows", type=int, help="Embeds a random subset of each split.")
    args = parser.parse_args()
    if args.side < 1 or (args.max_rows is not None and args.max_rows < 1):
        parser.error("--side and --max-rows must be at least 1.")
    if args.output.suffix != ".npz":
        parser.error(f"The output must be an .npz file, not {args.output}.")

    with exit_on_user_error():
        args.output.parent.mkdir(parents=True, exist_ok=True)
        dataset = load_images(args.images, args.dir, args.side)
        embed = load_embedder(args.model, args.weights or WEIGHTS[args.model], args.side)
        arrays = embed_dataset(embed, dataset, args.max_rows)
        np.savez(args.output, **arrays)
    print(f"Wrote {args.output}, with train_features of shape {arrays['train_features'].shape}")


if __name__ == "__main__":
    main()
