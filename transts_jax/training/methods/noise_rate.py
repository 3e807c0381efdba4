"""Methods that must know the share of wrong labels."""

import dataclasses

from transts_jax import api
from transts_jax.core.problems import quietly
from transts_jax.core.progress import say
from transts_jax.training.methods.early_stopping import first_look
from transts_jax.training.stages import Stage, Stages, Trained

_FIRST_LOOK = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class NeedsNoiseRate(Stage):
    """A stage that is given the rate, or else has `auto` estimate it from a short earlier stage."""

    noise_rate: float | None = None

    @property
    def rate(self) -> float:
        """The noise rate, which `fit` has settled."""
        assert self.noise_rate is not None
        return self.noise_rate

    @property
    def needs_hold_out(self) -> bool:
        return self.noise_rate is None or self.keeps_best_epoch

    def fit(self, stages: Stages) -> Trained:
        if self.noise_rate is not None:
            return stages.run(self).noting(f"Training was given a noise rate of {self.rate:.1%}.")
        logits = first_look(self.network, stages, _FIRST_LOOK).logits(stages.val)
        with quietly():
            found = api.fit(logits, stages.val.labels).diagnostics
        # Rounded, so that a run that resumes on other hardware keeps its rate.
        rate = min(round(found["noise_rate"], 2), 0.99)
        effect = "" if rate else ", so no row was treated as noisy"
        note = " ".join(
            [f"Training estimated a noise rate of {rate:.0%}{effect}.", *found["warnings"]]
        )
        say(f"{note} To give a rate, set method.noise_rate.")
        return stages.run(dataclasses.replace(self, noise_rate=rate)).noting(note)
