"""Tables of scores as people save them: reading them for a fit, and writing them calibrated."""

from transts_jax.tables.applying import Applied, apply_to_table
from transts_jax.tables.reading import LabelledScores, read_labelled_table
from transts_jax.tables.table_file import Layout

__all__ = ["Applied", "LabelledScores", "Layout", "apply_to_table", "read_labelled_table"]
