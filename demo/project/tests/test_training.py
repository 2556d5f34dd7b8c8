import numpy as np
from tinyml import fit, loss, make_data

WEIGHTS = np.array([1.5, -2.0, 0.5])


def test_training_lowers_the_loss():
    data = make_data(WEIGHTS)
    assert loss(fit(*data), *data) < loss(np.zeros(3), *data) / 10


def test_fit_recovers_the_weights():
    np.testing.assert_allclose(fit(*make_data(WEIGHTS)), WEIGHTS, rtol=0, atol=0.05)
