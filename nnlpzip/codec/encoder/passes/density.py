"""The density that a network's scale and shape stand for, in torch, for fitting."""

import torch

from nnlpzip.codec.encoder.passes.costs import NOISE_FLOOR, SHAPE_OFFSET, STUDENT_FREEDOM, STUDENT_WIDTH

STUDENT_PEAK = 0.9515  # The Student density at 0, over the normal's.
STUDENT_POWER = -(STUDENT_FREEDOM + 1) // 2
# These keep float32 and its gradients finite.
MAX_SCALE_OCTAVES = 8
MIN_NORMAL_EXPONENT = -30
MAX_STUDENT_BASE = 1e6
MIN_DENSITY = 1e-30


def residual_bits(residual: torch.Tensor, base: torch.Tensor, scale: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
    """Bits plus priced distortion, up to a constant: a normal and a Student density, with a floor.

    `residual` and `base` are in steps, and `scale` in octaves above the base.
    """
    square = residual * residual
    variance = base * base * torch.exp2(2 * scale.clamp(-MAX_SCALE_OCTAVES, MAX_SCALE_OCTAVES))
    narrow = variance + NOISE_FLOOR
    wide = variance * STUDENT_WIDTH**2 + NOISE_FLOOR
    heavy = torch.sigmoid(shape - SHAPE_OFFSET)
    normal = torch.exp((-0.5 * square / narrow).clamp(min=MIN_NORMAL_EXPONENT)) * narrow.rsqrt()
    student_base = (1 + square / (STUDENT_FREEDOM * wide)).clamp(max=MAX_STUDENT_BASE)
    student = STUDENT_PEAK * student_base**STUDENT_POWER * wide.rsqrt()
    return -torch.log2(normal + heavy * (student - normal) + MIN_DENSITY)
