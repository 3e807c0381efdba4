"""What a name such as `vector+auto` means."""

from typing import NamedTuple

from transts_jax.calibrators import METHODS


class MethodName(NamedTuple):
    """A method, and the estimator of the matrix that it is fitted through, if one was named."""

    method: str
    estimator: str | None = None

    def __str__(self) -> str:
        return f"{self.method}+{self.estimator}" if self.estimator else self.method


def parse_name(name: str) -> MethodName:
    """Splits `METHOD+ESTIMATOR`. `+noise` is another spelling of `+auto`."""
    if name in METHODS:
        return MethodName(name)
    method, _, estimator = name.partition("+")
    return MethodName(method, "auto" if estimator == "noise" else estimator or None)
