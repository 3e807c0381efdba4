import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

from tests.correction.blobs import TEST, TRAIN
from transts_jax.core import neighbours
from transts_jax.correction import PRIORS, priors
from transts_jax.correction.priors import fit_mixture
from transts_jax.inputs import blocks

PROBS = softmax(TRAIN.logits, axis=1)


@pytest.mark.parametrize(
    ("prior", "options"),
    [
        ("published", {"n_neighbors": 10, "weights": "distance"}),
        ("broad", {"n_neighbors": 50, "metric": "cosine"}),
    ],
)
def test_the_vote_is_that_of_scikit_learn_in_any_chunks(prior, options, monkeypatch):
    monkeypatch.setattr(blocks, "SCORES_PER_BLOCK", 7000)
    monkeypatch.setattr(neighbours, "_DISTANCES_PER_CHUNK", 50_000)
    chosen = PRIORS[prior](TRAIN.embeddings, PROBS, 0).voters
    peer = KNeighborsClassifier(**options).fit(chosen.embeddings.astype(float), chosen.classes)
    expected = peer.predict_proba(TEST.embeddings.astype(float))
    # Rounding can swap the last neighbour for the next.
    assert np.mean(np.abs(chosen.vote(TEST.embeddings) - expected).max(axis=1) > 1e-5) < 0.005


def test_anchors_are_the_surest_of_each_class_in_each_batch():
    chosen = priors.anchor_voters(TRAIN.embeddings, PROBS, np.random.default_rng(0))
    batches, predicted = np.random.default_rng(0).permutation(len(PROBS)) // 128, PROBS.argmax(1)
    rows = [
        np.argmax(PROBS[:, k] * (batches == batch) * (predicted == k))
        for batch in range(batches.max() + 1)
        for k in range(3)
    ]
    np.testing.assert_array_equal(chosen.embeddings, TRAIN.embeddings[rows])
    np.testing.assert_array_equal(chosen.classes, predicted[rows])


def test_copies_vote_alone_and_few_anchors_are_enough():
    places = np.array([[1e3, 0], [1e3, 0], [1e3, 1]], "f4")
    few = priors.Voters(places, np.array([2, 1, 0]), 4, num_neighbours=10, by_cosine=False)
    votes = few.vote(np.array([[1e3, 0], [1e3, 2]], "f4"))
    np.testing.assert_allclose(votes, [[0, 0.5, 0.5, 0], [0.5, 0.25, 0.25, 0]], rtol=1e-6)
    assert votes.argmax(axis=1)[0] == 1


@pytest.mark.parametrize("shares", [(1 / 3, 1 / 3, 1 / 3), (0.1, 0.85, 0.05)])
def test_the_mixture_reads_votes_through_their_noise(shares):
    rng = np.random.default_rng(0)
    drawn = np.array([[0.55, 0.45, 0], [0.02, 0.96, 0.02], [0, 0.1, 0.9]])
    classes = rng.choice(3, 4000, p=shares)
    votes = (rng.multinomial(20, drawn[classes]) / 20).astype("f4")
    found = fit_mixture(votes, 20).logits(votes).argmax(axis=1)
    assert np.mean(votes.argmax(axis=1)[classes == 0] == 0) < 0.8
    assert all(np.mean(found[classes == k] == k) > 0.97 for k in range(3))
