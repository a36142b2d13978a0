"""Seeded arrays on which a transform coder is apt to lose: very smooth ones, and ones with structured values."""

import numpy as np
import scipy.ndimage

SHAPES = ((12_000,), (110, 120), (20, 24, 26))


def _places(shape):
    return np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")


def _along_any_axis(rng, shape, index_of):
    axis = int(rng.integers(len(shape)))
    return rng.standard_normal(shape).take(index_of(shape[axis]), axis)


def _classes(rng, shape):
    field = scipy.ndimage.gaussian_filter(rng.standard_normal(shape), 3)
    return rng.standard_normal(40)[np.digitize(field / field.std(), np.linspace(-3, 3, 39))]


SMOOTH = {
    "ramp": lambda rng, shape: sum(rng.normal() * place for place in _places(shape)),
    "polynomial": lambda rng, shape: sum(rng.normal() * (place - rng.random()) ** 3 for place in _places(shape)),
    "decay": lambda rng, shape: np.exp(-sum(rng.uniform(1, 5) * place for place in _places(shape))),
    "events": lambda rng, shape: rng.exponential(1, shape).cumsum(-1),
}
STRUCTURED = {
    "period": lambda rng, shape: np.resize(rng.standard_normal(rng.integers(200, 2000)), shape),
    "broadcast": lambda rng, shape: _along_any_axis(rng, shape, lambda side: np.arange(side) % (side // 999 + 1)),
    "repeated slices": lambda rng, shape: _along_any_axis(rng, shape, lambda side: rng.integers(0, side // 8, side)),
    "held": lambda rng, shape: _along_any_axis(rng, shape, lambda side: np.arange(side) // 4),
    "scattered zeros": lambda rng, shape: np.where(rng.random(shape) < 0.3, rng.standard_normal(shape), 0),
    "rectified": lambda rng, shape: np.maximum(rng.standard_normal(shape), 0),
    "few values": lambda rng, shape: rng.choice(rng.standard_normal(5), shape, p=rng.dirichlet(np.ones(5))),
    "classes": _classes,
}


def made(name, shape, dtype="f4"):
    rng = np.random.default_rng([len(name), *shape])
    return (SMOOTH | STRUCTURED)[name](rng, shape).astype(dtype)
