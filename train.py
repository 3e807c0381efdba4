"""Trains a classifier on noisy labels and writes WORKDIR/scores.npz.

python train.py --config=configs/digits.py [--workdir=DIR] [--config.seed=1 ...]
"""

from transts_jax.experiments.scripts import train_main

if __name__ == "__main__":
    train_main()
