"""Runs a study, such as a paper's tables: python study.py --config=configs/studies/small.py"""

from transts_jax.studies.command import main

if __name__ == "__main__":
    main()
