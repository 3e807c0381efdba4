"""Trains a classifier on noisy labels and writes WORKDIR/scores.npz.

python train.py --config=configs/digits.py [--workdir=DIR] [--config.seed=1 ...]
"""

from transts_jax.training import huge_pages

if __name__ == "__main__":
    huge_pages.restart_with_them()
    from transts_jax.experiments.scripts import train_main

    train_main()
