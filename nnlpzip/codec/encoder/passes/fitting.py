"""What the encoder takes a residual to cost, wherever it fits a model to residuals."""

import math

# A residual of variance v, in steps squared, costs about log2(v + NOISE_FLOOR) / 2 in bits and distortion together.
NOISE_FLOOR = 0.3
BITS_PER_UNIT = 0.5 / math.log(2)  # The slope of that cost, for a residual that is divided by its deviation.
