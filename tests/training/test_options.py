import dataclasses
from typing import Annotated

import pytest

from tests.training.methods.steps import BASICS
from transts_jax.options import between, options_of
from transts_jax.training.losses import LOSSES
from transts_jax.training.methods import TRAINERS, Standard


@dataclasses.dataclass(frozen=True, eq=False)
class OwnTrainer(TRAINERS["early_stopping"]):
    mix: Annotated[float, between(0, 1)] = 0.2
    shift: float = 0.0


@dataclasses.dataclass(frozen=True)
class OwnLoss(LOSSES["focal"]):
    power: "Annotated[float, between(1, 2)] | None" = None


def test_a_subclass_has_its_own_fields_checked_and_those_that_it_inherits():
    assert OwnTrainer(*BASICS, mix=1, shift=-3).shift == -3
    assert OwnLoss().power is None
    with pytest.raises(ValueError, match=r"method\.mix must be a number from 0 to 1, not 2"):
        OwnTrainer(*BASICS, mix=2)
    with pytest.raises(ValueError, match=r"method\.keep 'first'.*best, last"):
        OwnTrainer(*BASICS, keep="first")
    with pytest.raises(ValueError, match=r"loss\.power must be a number from 1 to 2"):
        OwnLoss(power=3)
    with pytest.raises(ValueError, match=r"loss\.gamma must be a number, not None"):
        OwnLoss(gamma=None)


def test_a_subclass_may_check_its_fields_by_hand():
    @dataclasses.dataclass(frozen=True, eq=False)
    class ByHand(Standard):
        sizes: tuple[int, ...] = ()

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "sizes", tuple(self.sizes))

    assert ByHand(*BASICS, sizes=[1]).sizes == (1,)


@pytest.mark.parametrize("value", [-3, float("nan"), float("inf"), "many"])
@pytest.mark.parametrize(("table", "given"), [(TRAINERS, BASICS), (LOSSES, ())])
def test_every_built_in_option_refuses_nonsense(table, given, value):
    for name in filter(table.is_built_in, table):
        for option in options_of(table[name], after=len(given)):
            with pytest.raises(ValueError, match=option):
                table[name](*given, **{option: value})
