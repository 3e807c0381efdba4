"""Options of trainers and losses: dataclass fields whose annotations say what they accept."""

from typing import Annotated, ClassVar

from transts_jax.options import between, check_share, options_of

Share = Annotated[float, check_share]
NonNegative = Annotated[float, between(0)]
Positive = Annotated[float, between(1e-3)]


class CheckedOptions:
    """A base for dataclasses. It runs the checks in each field's annotation, a subclass's too."""

    # The section of a config that sets the options, which messages name.
    _config_section: ClassVar[str]

    def __post_init__(self) -> None:
        for name, option in options_of(type(self), after=0).items():
            value = getattr(self, name, option.default)
            if value is None and option.default is None:
                continue
            try:
                for check in option.checks:
                    check(f"{self._config_section}.{name}", value)
            except TypeError as error:
                raise ValueError(str(error)) from error
