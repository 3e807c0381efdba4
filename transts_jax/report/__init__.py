"""Results as a terminal table, a CSV file and an HTML page."""

from transts_jax.report.judge import Judge
from transts_jax.report.page import write_page
from transts_jax.report.result import UNCALIBRATED, Result
from transts_jax.report.sweep import print_sweep
from transts_jax.report.sweep_figure import plot_sweep
from transts_jax.report.table import print_table, write_csv

__all__ = [
    "UNCALIBRATED",
    "Judge",
    "Result",
    "plot_sweep",
    "print_sweep",
    "print_table",
    "write_csv",
    "write_page",
]
