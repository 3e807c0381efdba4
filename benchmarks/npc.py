"""NPC on Fashion-MNIST, for four kinds of noise: about 5 minutes a run on one core.

    python benchmarks/npc.py [--fashion DIR] [--seeds 0 1 2] [--prior denoised] [--out runs/npc]

Each run is `configs/fashion_mnist_npc.py` with another noise and seed. Finished ones are reused.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from scipy.special import softmax

from transts_jax.correction import rank_suspects
from transts_jax.experiments import run
from transts_jax.experiments.compare import compare_methods
from transts_jax.experiments.config_files import load_config
from transts_jax.experiments.npc import npc_folder

CONFIG = Path(__file__).parents[1] / "configs/fashion_mnist_npc.py"
NOISES = {"symmetric": 0.2, "asymmetric": 0.4, "instance_dependent": 0.4, "none": 0.0}


def figures_of(config, workdir):
    scores = run.train(config, workdir)
    fine_tuned = run.train_npc(config, workdir, scores)
    stored = npc_folder(config, workdir, scores) / "benchmark.json"
    if stored.exists():
        return json.loads(stored.read_text())
    comparison = compare_methods(scores, config, fine_tuned=fine_tuned)
    figures = {
        f"{metric} %: {result.method}": 100 * result.metrics[metric]
        for metric in ("accuracy", "ece")
        for result in comparison.results
    }
    found, labels = comparison.corrections, scores.train_labels
    figures |= {f"1000 × MSE: {how}": 1000 * x for how, x in found.transition_errors.items()}
    figures |= {f"test rows: {name}": x for name, x in found.changes["Test"]._asdict().items()}
    first = rank_suspects(softmax(fine_tuned.scores.train_logits, axis=1), labels)[:1000]
    wrong = labels != scores.train_clean_labels
    figures["wrong labels %: first 1,000 suspects"] = 100 * wrong[first].mean()
    figures["wrong labels %: all suspects"] = 100 * found.share_truly_wrong
    stored.write_text(json.dumps(figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST; without it, a download")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--noises", nargs="+", default=list(NOISES), choices=NOISES)
    parser.add_argument("--prior", default="denoised")
    parser.add_argument("--out", type=Path, default=Path("runs/npc"))
    args = parser.parse_args()
    columns = {}
    for kind in args.noises:
        runs = []
        for seed in args.seeds:
            config = load_config(str(CONFIG))
            config.seed, config.data.dir, config.npc.prior = seed, args.fashion, args.prior
            config.noise.kind, config.noise.rate = kind, NOISES[kind]
            config.calibrate.methods = ("auto",)
            runs.append(figures_of(config, args.out / f"{kind}-{seed}"))
        summary = pd.DataFrame(runs).agg(["mean", "min", "max"])
        columns[kind] = summary.apply(lambda x: "{:.1f} ({:.1f}–{:.1f})".format(*x))
    print(f"Mean (range) over seeds {args.seeds}\n{pd.DataFrame(columns).to_string()}")


if __name__ == "__main__":
    main()
