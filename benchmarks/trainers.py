"""Every training method on Fashion-MNIST, at 40% symmetric and 40% instance-dependent noise.

    python benchmarks/trainers.py [--fashion DIR] [--methods NAME ...] [--out runs/trainers]

It takes about 70 minutes on one core, and reuses finished runs. Each is
`configs/fashion_mnist_trainers.py`, and methods that need the noise rate are given it.
"""

import argparse
import collections
import json
import time
from pathlib import Path
from unittest import mock

import numpy as np

import transts_jax as tj
from transts_jax.core.problems import quietly
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.experiments import run
from transts_jax.experiments.compare import compare_methods
from transts_jax.experiments.config_files import load_config
from transts_jax.training.methods import TRAINERS
from transts_jax.training.monitoring import TrainingLog

CONFIG = Path(__file__).parents[1] / "configs/fashion_mnist_trainers.py"
NOISES = ("symmetric", "instance_dependent")
NEED_THE_RATE = ("coteaching", "jocor", "rel", "causalnl")
# The NPC paper's smoothing, and an autoencoder that suits a CPU.
CHANGES = {
    "label_smoothing": {"loss.smoothing": 0.1},
    "causalnl": {"method.vae_width": 8, "method.vae_side": 8},
}
ROWS = {
    **{name: {"train.method": name} for name in TRAINERS},
    **{name: {"train.loss": name} for name in ("label_smoothing", "sce", "gce", "logit_clip")},
    **{f"{name}*": {"train.post_processor": name} for name in ("lrt", "mlc", "causalnl")},
}
HEADINGS = (
    "Method|Accuracy|ECE|`temperature`|`transts`|`auto`|NPC: accuracy|NPC and `auto`: ECE|Cost"
)


def config_of(name, noise, fashion):
    config = load_config(str(CONFIG))
    config.data.dir, config.noise.kind = fashion, noise
    config.update_from_flattened_dict(ROWS[name] | CHANGES.get(name.removesuffix("*"), {}))
    if name in NEED_THE_RATE:
        config.method.noise_rate = config.noise.rate
    return config


def train_and_time(config, workdir):
    """Sums the stages' epochs at their median processor time, which leaves out compilation."""
    ends, write = collections.defaultdict(list), TrainingLog.write

    def timed_write(curves, records):
        ends[curves].append(time.process_time())
        write(curves, records)

    with mock.patch.object(TrainingLog, "write", timed_write):
        scores = run.train(config, workdir)
    stored = workdir / "seconds.json"
    if ends:
        stored.write_text(str(sum(len(x) * np.median(np.diff(x)) for x in ends.values() if x[1:])))
    return scores, float(stored.read_text())


def figures_of(config, workdir):
    stored = workdir / "benchmark.json"
    if stored.exists():
        return json.loads(stored.read_text())
    scores, seconds = train_and_time(config, workdir)
    results = compare_methods(scores, config).by_method
    corrected = run.train_npc(config, workdir, scores)
    with quietly():
        auto = tj.fit(corrected.scores.val_logits, scores.val_labels)
    figures = [
        results["uncalibrated"].metrics["accuracy"],
        *(results[x].metrics["ece"] for x in ("uncalibrated", "temperature", "transts", "auto")),
        np.mean(corrected.test_probs.argmax(axis=1) == scores.test_labels),
        tj.evaluate(auto.predict_proba(corrected.scores.test_logits), scores.test_labels)["ece"],
    ]
    found = {"figures": figures, "seconds": seconds}
    stored.write_text(json.dumps(found))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST; without it, a download")
    parser.add_argument("--methods", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--noises", nargs="+", default=NOISES, choices=NOISES)
    parser.add_argument("--out", type=Path, default=Path("runs/trainers"))
    args = parser.parse_args()
    use_persistent_cache()
    for noise in args.noises:
        print(f"\n40% {noise} noise\n\n| {HEADINGS.replace('|', ' | ')} |\n{'|---' * 9}|")
        seconds = {}
        for name in dict.fromkeys(["standard", *args.methods]):
            workdir = args.out / f"{noise}-{name.replace('*', '_starred')}"
            found = figures_of(config_of(name, noise, args.fashion), workdir)
            seconds[name] = found["seconds"]
            cells = [f"{100 * x:.1f}" for x in found["figures"]]
            cost = seconds[name] / seconds["standard"]
            print(f"| `{name}` | {' | '.join(cells)} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
