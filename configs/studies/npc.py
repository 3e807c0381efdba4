"""The accuracy and post-processor tables of NPC, at its authors' scale. It needs many GPUs.

python study.py --config=configs/studies/npc.py --plan
"""

from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.experiments.config_files import load_config
from transts_jax.studies import Axis, Published, Study, Table, axis
from transts_jax.studies.papers import WITH_NPC, give_noise_rate, noises, trainers

HERE = Path(__file__).parent
ACCURACY = {"metric": "accuracy", "estimator.separate": False}
NOISES = noises(
    "Clean", "Sym-20", "Sym-80", "ASN-20", "ASN-40", "IDN-20", "IDN-40", "SRIDN-20", "SRIDN-40"
)
TRAINERS = trainers(
    "cross_entropy",
    "joint",
    "coteaching",
    "jocor",
    "cores2",
    "sce",
    "early_stopping",
    "label_smoothing",
    "rel",
    "forward",
    "dual_t",
    "tvr",
    "causalnl",
)


def data(label: str, name: str) -> Axis:
    return axis("data", {label: {"config": load_config(str(HERE.parent / f"{name}.py"))}})


def published(table: str, caveat: str = "") -> Published:
    return Published(
        HERE / f"published/npc_{table}.csv", f"the slides of Bae et al. (2022){caveat}"
    )


def as_in_the_paper(config: ConfigDict) -> None:
    """Real noise has no known rate, so there the methods that need one estimate it."""
    if config.data.val_fraction == 0:
        give_noise_rate(config)
    if config.train.method in ("early_stopping", "rel", "forward", "dual_t"):
        config.data.val_fraction = 0.1
    if config.train.method == "early_stopping":
        config.method.patience, config.method.keep = 1, "last"
    if config.train.loss == "label_smoothing":
        config.loss.smoothing = 0.1


def get_config() -> Study:
    cifar = data("CIFAR-10", "cifar10_npc_paper")
    mnist = data("MNIST", "mnist_npc_paper") * NOISES.only("Clean", "IDN-40")
    on_real_noise = "cross_entropy early_stopping sce rel forward dual_t tvr causalnl"
    after_coteaching = {"train.method": "coteaching"}
    post_processors = {
        f"{name}*": after_coteaching | {"train.post_processor": name}
        for name in ("lrt", "mlc", "causalnl")
    }
    synthetic = Table(
        "synthetic",
        "Accuracy with and without NPC, under simulated noise",
        rows=TRAINERS * WITH_NPC,
        columns=mnist + (data("Fashion-MNIST", "fashion_mnist_npc_paper") + cifar) * NOISES,
        settings=ACCURACY,
        adjust=as_in_the_paper,
        published=published("synthetic"),
    )
    real = Table(
        "real",
        "Accuracy with and without NPC, under real noise",
        rows=TRAINERS.only(*on_real_noise.split()) * WITH_NPC,
        columns=data("Food-101", "food101") + data("Clothing1M", "clothing1m"),
        settings=ACCURACY,
        adjust=as_in_the_paper,
        published=published("real"),
    )
    post = Table(
        "post_processors",
        "Label correction in training, and after Co-teaching (starred, and NPC)",
        rows=trainers("joint", "lrt", "mlc", "causalnl")
        + axis("trainer", post_processors | {"npc": after_coteaching | {"calibrator": "npc"}}),
        columns=cifar * NOISES.only("Sym-20", "IDN-20"),
        settings=ACCURACY,
        adjust=as_in_the_paper,
        published=published("post_processors", ", which name no data set or rate for them"),
    )
    return Study([synthetic, real, post], setting="The NPC paper's networks, prior and schedule.")
