import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from transts_jax.correction import model

K = 4
_rng = np.random.default_rng(0)
HEADS = {
    f"{layer}_{part}": _rng.standard_normal(shape).astype("f4")
    for layer in ("encoder", "decoder")
    for part, shape in {"kernel": (2 * K, K), "bias": K}.items()
}
FEATURES = _rng.standard_normal((7, K)).astype("f4")
PROBS = _rng.dirichlet(np.ones(K), 7).astype("f4")
concentrations = st.lists(st.floats(1.1, 20), min_size=3, max_size=3).map(np.array)


def layer(name, *inputs):
    return np.concatenate(inputs).astype(float) @ HEADS[f"{name}_kernel"] + HEADS[f"{name}_bias"]


def encode(features, predicted):
    return np.logaddexp(0, layer("encoder", features, np.eye(K)[predicted])) + 1 + 1 / K


def gamma_kl_by_quadrature(first, second):
    p, q = stats.gamma(first), stats.gamma(second)
    return integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), 0, np.inf)[0]


def test_the_kl_has_the_gamma_form():
    prior = model.prior_concentration(np.eye(3)[:1], 5.0)
    np.testing.assert_allclose(prior, [[19 / 3, 4 / 3, 4 / 3]], rtol=1e-6)
    # The Dirichlet form would give 3.8196.
    assert model.gamma_kl(np.array([[2, 3, 1.5]]), prior)[0] == pytest.approx(4.2793, abs=1e-4)


@given(concentrations, concentrations)
def test_the_kl_is_zero_only_at_the_prior(posterior, prior):
    assert model.gamma_kl(prior, prior) == 0
    assert np.abs(posterior - prior).max() < 0.1 or model.gamma_kl(posterior, prior) > 0


def test_the_loss_matches_a_reference():
    predicted, uniform = np.array([0, 3]), _rng.random((2, K))
    prior = np.asarray(model.prior_concentration(np.eye(K)[[1, 3]], 5.0), float)
    found = model.negative_elbo(HEADS, FEATURES[:2], predicted, prior, uniform)
    for row in range(2):
        alpha = encode(FEATURES[row], predicted[row])
        sample = (uniform[row] * alpha * special.gamma(alpha)) ** (1 / alpha)
        chances = special.expit(layer("decoder", FEATURES[row], sample))
        reconstruction = -stats.bernoulli(chances).logpmf(np.eye(K)[predicted[row]]).sum()
        kl = sum(map(gamma_kl_by_quadrature, alpha, prior[row]))
        assert found[row] == pytest.approx(reconstruction + kl, rel=1e-4)


def test_a_draw_of_zero_has_a_finite_gradient():
    assert np.isfinite(jax.grad(model.gamma_sample)(2.0, 0.0))


def test_inference_mixes_the_modes_by_the_classifiers_probabilities():
    modes = np.array([[encode(x, k) - 1 for k in range(K)] for x in FEATURES])
    modes /= modes.sum(axis=2, keepdims=True)
    matrix = model.correction_matrix(HEADS, FEATURES[0])
    np.testing.assert_allclose(matrix, modes[0], rtol=1e-5)
    np.testing.assert_allclose(matrix.sum(axis=1), 1, rtol=1e-6)
    corrected = model.corrected_probs(HEADS, FEATURES, PROBS)
    np.testing.assert_allclose(corrected, np.einsum("nk,nkj->nj", PROBS, modes), rtol=1e-5)
    np.testing.assert_allclose(corrected.sum(axis=1), 1, rtol=1e-6)
    joint = model.predicted_and_true(HEADS, FEATURES, PROBS)
    np.testing.assert_allclose(joint, np.einsum("nk,nkj->kj", PROBS, modes), rtol=1e-5)


def test_an_identity_correction_returns_the_classifiers_probabilities():
    kernel = np.vstack([np.zeros((K, K)), 1e8 * np.eye(K)]).astype("f4")
    heads = {"encoder_kernel": kernel, "encoder_bias": np.zeros(K, "f4")}
    np.testing.assert_allclose(model.corrected_probs(heads, FEATURES, PROBS), PROBS, atol=1e-6)


def test_the_prior_caps_the_mode_but_not_the_uncapped_form():
    bias = np.array([np.log(np.expm1(5)), -30, -30, -30], "f4")
    heads = {"encoder_kernel": np.zeros((2 * K, K), "f4"), "encoder_bias": bias}
    capped, free = (model.corrected_probs(heads, FEATURES, PROBS, capped=x) for x in (True, False))
    np.testing.assert_allclose(capped[:, 0], (5 + 1 / K) / 6, rtol=1e-5)
    assert free[:, 0].min() > 0.998
