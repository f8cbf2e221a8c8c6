"""Two ways to misstate the priors (Appendix F.1). Each takes and returns an m×k matrix."""

import numpy as np


def blurred(theta: np.ndarray, rate: float) -> np.ndarray:
    """The paper's random noise, θ·N, which moves each row `rate` of the way to uniform."""
    return (1 - rate) * theta + rate / theta.shape[1]


def disordered(theta: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """The paper's order disturbance: each row is divided by 1, 1 + rate, … in a random order."""
    divisors = np.broadcast_to(1 + rate * np.arange(theta.shape[1]), theta.shape)
    disturbed = theta / rng.permuted(divisors, axis=1)
    return disturbed / disturbed.sum(axis=1, keepdims=True)
