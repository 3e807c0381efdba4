"""NPC's prior: a guess at each training row's true class, from its neighbours' predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from transts_jax.core.names import NameTable
from transts_jax.correction.voters import Voters, anchor_voters, broad_voters
from transts_jax.scores.checks import Floats

_MIXTURE_ROUNDS, _MIXTURE_MOST_VOTES = 10, 2**24
# Neighbours err together, so they count as fewer independent votes than there are.
_INDEPENDENT_VOTES = 15
# Keeps a few stray votes from outweighing many ordinary ones.
_LEAST_SHARE = 0.01
# A prior that is sure of its own mistakes would make a calibrator take them for label noise.
_SOFTENING = 5
# But where heavy noise leaves little contrast, the median row's class must still lead by this much.
_LEAST_LEAD = 3


class VoteMixture(NamedTuple):
    """The votes that each true class draws, as a mixture of multinomials.

    If 40% of class 0 is predicted as 1, and none of class 1 as 0, an even vote means class 0.
    """

    log_likelihoods: Floats
    log_class_shares: Floats
    softening: float = 1

    def logits(self, votes: Floats) -> Floats:
        """The log-probability of each true class, up to a constant in each row."""
        return votes @ self.log_likelihoods.T + self.log_class_shares

    def probs(self, votes: Floats) -> Floats:
        """The softened probability of each true class."""
        return softmax(self.logits(votes) / self.softening, axis=1)


def fit_mixture(votes: Floats, num_neighbours: int) -> VoteMixture:
    """Alternates between assigning rows to classes and averaging their votes, from the winners."""
    num_classes = votes.shape[1]
    votes = votes[:: -(-votes.size // max(_MIXTURE_MOST_VOTES, 50 * num_classes**2))]
    classes, evidence = votes.argmax(axis=1), min(num_neighbours, _INDEPENDENT_VOTES)
    for _ in range(_MIXTURE_ROUNDS):
        totals = np.eye(num_classes)
        np.add.at(totals, classes, votes)
        sizes = totals.sum(axis=1)
        mixture = VoteMixture(
            (evidence * np.log(totals / sizes[:, None] + _LEAST_SHARE)).astype(np.float32),
            np.log(sizes).astype(np.float32),
        )
        classes = mixture.logits(votes).argmax(axis=1)
    lead = np.median(np.ptp(np.partition(mixture.logits(votes), -2, axis=1)[:, -2:], axis=1))
    return mixture._replace(softening=float(np.clip(lead / _LEAST_LEAD, 0.1, _SOFTENING)))


class Prior(NamedTuple):
    """The voters, how their vote is read, and the weight that results for each row and class."""

    voters: Voters
    mixture: VoteMixture | None
    weights: Floats

    def read(self, votes: Floats) -> Floats:
        """Returns the probabilities that shares of the vote stand for."""
        return self.mixture.probs(votes) if self.mixture else votes


def _prior(
    choose: Callable[[Floats, Floats, np.random.Generator], Voters], *, denoise: bool = False
) -> Callable[[Floats, Floats, int], Prior]:
    def fit(embeddings: Floats, probs: Floats, seed: int) -> Prior:
        voters = choose(embeddings, probs, np.random.default_rng(seed))
        votes = voters.vote(embeddings)
        if not denoise:
            return Prior(voters, None, np.eye(probs.shape[1], dtype="f4")[votes.argmax(axis=1)])
        mixture = fit_mixture(votes, voters.num_neighbours)
        return Prior(voters, mixture, mixture.probs(votes))

    return fit


# Each takes the training rows' embeddings, the classifier's probabilities on them, and a seed.
PRIORS: NameTable[Callable[[Floats, Floats, int], Prior]] = NameTable(
    "NPC prior",
    {
        "denoised": _prior(broad_voters, denoise=True),
        "broad": _prior(broad_voters),
        "published": _prior(anchor_voters),
    },
)
