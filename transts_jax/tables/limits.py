"""The largest tables that are read. Each limit is checked before the work it would cause."""

MOST_CLASSES = 25_000
MOST_COLUMNS = 60_000
# For what is held in memory: a table to fit on, or an archive.
MOST_ROWS, MOST_VALUES = 100_000_000, 2_000_000_000
MOST_LINE_LENGTH = 2**24
MOST_WORKBOOK_BYTES = 2**31


def check_limit(count: float, limit: int, what: str, remedy: str) -> None:
    """Raises if there are too many of `what`."""
    if count > limit:
        raise ValueError(f"It has {count:,.0f} {what}, and the limit is {limit:,}. {remedy}")


def check_num_classes(count: int) -> None:
    """Raises past the limit, where the transition matrix alone takes gigabytes."""
    check_limit(count, MOST_CLASSES, "classes", "Check that rows are examples, not classes.")


def check_fits_in_memory(num_rows: float, num_columns: int) -> None:
    """Raises if a table is too large to hold."""
    remedy = "Use a random sample of the rows: a calibrator needs far fewer."
    check_limit(num_rows, MOST_ROWS, "rows", remedy)
    check_limit(num_rows * num_columns, MOST_VALUES, "values", remedy)
