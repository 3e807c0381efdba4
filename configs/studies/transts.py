"""Tables 1 to 8 and the figures of the TransTS paper, at its own scale. It needs many GPUs.

python study.py --config=configs/studies/transts.py --plan
"""

from pathlib import Path

from transts_jax.experiments.config_files import load_config
from transts_jax.studies import Axis, Published, Study, Table, axis, calibrators, metrics, vary
from transts_jax.studies.papers import (
    BUILT_IN_LOSSES,
    DENOISING,
    POST_HOC,
    TEMPERATURES,
    noises,
    percentiles,
    trainers,
    weigh_unlabelled_rows,
)

HERE = Path(__file__).parent


def start_from(name: str) -> dict:
    return {"config": load_config(str(HERE.parent / f"{name}.py"))}


def published(number: int, part: str = "") -> Published:
    file = HERE / f"published/transts_table{number}{part}.csv"
    return Published(file, f"Wu et al. (2026), Table {number}, from one run")


def cifar(network: str = "") -> Axis:
    return axis("data", {f"CIFAR-{k}": start_from(f"cifar{k}{network}_sym") for k in (10, 100)})


RESNET, VIT = cifar(), cifar("_vit")
ANIMALS = start_from("animal10n")
SYM_20 = start_from("cifar10_sym") | {"noise.rate": 0.2}
NOISES = noises("Sym-20", "Sym-40", "Asym-20", "Asym-40", "IDN-20", "IDN-40")
TWO_LOSSES = BUILT_IN_LOSSES.only("mmce", "flsd53")
TRAINERS = trainers("dividemix", "dual_t", "logit_clip", "plm", "rent")
THREE_ERRORS = metrics("ece", "adaptive_ece", "classwise_ece")
BEFORE_AND_AFTER = calibrators("uncalibrated", "temperature", "transts")


def main_results(number: int, metric: str) -> list[Table]:
    networks = {
        "": ("ResNet-50", RESNET * NOISES),
        "_vit": ("ViT", VIT * noises("Sym-40", "Asym-40")),
    }
    return [
        Table(
            f"table{number}{part}",
            f"Post-hoc calibration of a {network} under each built-in loss",
            rows=BUILT_IN_LOSSES * POST_HOC,
            columns=columns,
            settings={"metric": metric},
            # Table 5's columns for the ViT cannot be read with certainty.
            published=None if (number, part) == (5, "_vit") else published(number, part),
        )
        for part, (network, columns) in networks.items()
    ]


def tables() -> list[Table]:
    return [
        Table(
            "table1",
            "Mean probabilities on the mislabelled validation rows",
            rows=TWO_LOSSES * metrics("wrong_label_prob", "true_class_prob"),
            columns=RESNET * NOISES.only("Sym-20", "Sym-40", "Asym-20", "Asym-40"),
            published=published(1),
        ),
        Table(
            "table2",
            "The temperature fitted on noisy labels, on clean labels and by TransTS",
            rows=TWO_LOSSES * TEMPERATURES,
            columns=RESNET.only("CIFAR-10") * NOISES,
            settings={"metric": "temperature"},
            published=published(2),
        ),
        *main_results(3, "ece"),
        *main_results(4, "adaptive_ece"),
        *main_results(5, "classwise_ece"),
        Table(
            "table6",
            "Real noise: ANIMAL-10N",
            rows=BUILT_IN_LOSSES * POST_HOC,
            columns=THREE_ERRORS,
            settings=ANIMALS,
            published=published(6),
        ),
        Table(
            "table7",
            "Calibration after learning with noisy labels",
            rows=TRAINERS * DENOISING,
            columns=THREE_ERRORS * RESNET * noises("Sym-20", "Sym-40"),
            adjust=weigh_unlabelled_rows,
            published=published(7),
        ),
        Table(
            "table8",
            "TransTS against τ, on CIFAR-10 with 20% symmetric noise",
            rows=axis("tau", {"uncalibrated": {}}) + percentiles(*range(90, 101)),
            columns=metrics("matrix_error", "ece"),
            settings=SYM_20,
            published=published(8),
        ),
    ]


def figures() -> list[Table]:
    """They follow the paper's captions. Where one names no loss, they use those of Table 2."""
    networks = "resnet50", "resnet110", "wide_resnet26_10", "densenet121"
    return [
        Table(
            "figure1a",
            "Built-in calibration of four networks on CIFAR-10, with and without noise",
            rows=TWO_LOSSES * noises("Clean", "Sym-20"),
            columns=vary("model.name", *networks, name="network"),
            settings=SYM_20,
            draw="bars",
        ),
        Table(
            "figure1b_4",
            "Over-calibration on CIFAR-10 with 20% symmetric noise",
            rows=TWO_LOSSES,
            columns=BEFORE_AND_AFTER,
            settings=SYM_20,
            draw="reliability",
        ),
        Table(
            "figure2_6",
            "Learning with noisy labels, on CIFAR-10 with 20% symmetric noise",
            rows=TRAINERS,
            columns=DENOISING,
            settings=SYM_20,
            adjust=weigh_unlabelled_rows,
            draw="reliability",
        ),
        Table(
            "figure3",
            "What calibration does to the validation rows, after cross-entropy",
            rows=BEFORE_AND_AFTER,
            columns=metrics("true_class_nll", "wrong_label_nll", "entropy"),
            settings=SYM_20 | {"train.loss": "cross_entropy"},
            draw="bars",
        ),
        Table(
            "figure5",
            "Over-calibration on ANIMAL-10N",
            rows=TWO_LOSSES,
            columns=BEFORE_AND_AFTER,
            settings=ANIMALS,
            draw="reliability",
        ),
        Table(
            "figure7a",
            "The matrix estimated on clean CIFAR-10",
            rows=RESNET.only("CIFAR-10") * noises("Clean"),
            columns=calibrators("transts") * metrics("matrix_error"),
            draw="transition",
        ),
        Table(
            "figure7bc",
            "Calibration on clean labels",
            rows=BEFORE_AND_AFTER,
            columns=RESNET * noises("Clean"),
            draw="bars",
        ),
        Table(
            "figure7d",
            "Temperature scaling on the anchors alone",
            rows=BEFORE_AND_AFTER + calibrators("anchor_ts_given", "anchor_ts_predicted"),
            columns=RESNET.only("CIFAR-10") * noises("Sym-20", "Sym-40"),
            draw="bars",
        ),
    ]


def get_config() -> Study:
    return Study([*tables(), *figures()], setting="The paper's networks and its 350 epochs.")
