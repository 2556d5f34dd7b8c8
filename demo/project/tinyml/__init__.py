"""Linear regression by stochastic gradient descent."""

import numpy as np


def make_data(weights, samples=200, noise=0.3):
    inputs = np.random.normal(size=(samples, len(weights)))
    return inputs, inputs @ weights + np.random.normal(scale=noise, size=samples)


def loss(weights, inputs, targets):
    return np.mean((inputs @ weights - targets) ** 2)


def fit(inputs, targets, epochs=10, batches=4, rate=0.1):
    weights = np.zeros(inputs.shape[1])
    for _ in range(epochs):
        for batch in np.array_split(np.random.permutation(len(inputs)), batches):
            error = inputs[batch] @ weights - targets[batch]
            weights -= rate * 2 * inputs[batch].T @ error / len(batch)
    return weights
