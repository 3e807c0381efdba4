"""Choosing the cases of a test that `make test` runs."""

import pytest


def slow_except(cases, *quick):
    """Marks every case of a parametrised test as slow, other than these."""
    assert set(quick) <= set(cases)
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in cases]
