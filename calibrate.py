"""Compares calibration methods, and writes WORKDIR/results.csv and WORKDIR/report.html.

python calibrate.py                               the built-in example
python calibrate.py --config=configs/digits.py    trains first, if it has to
python calibrate.py --scores=FILE.npz             any model's scores
"""

from transts_jax.training import huge_pages

if __name__ == "__main__":
    huge_pages.restart_with_them()
    from transts_jax.experiments.scripts import calibrate_main

    calibrate_main()
