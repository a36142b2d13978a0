"""The scan's numbers, all frozen. See docs/format-scan.md."""

# The stencil.
RUN_CELLS = 4  # A run is this many neighbours, side by side along x.
N_RUNS = 16
N_NEIGHBOURS = N_RUNS * RUN_CELLS
N_NEAR = 32  # The first neighbours. The network sees these, and the taps see all.
MAX_REACH = 64  # Of a run's first cell, along each axis.

# The order.
MAX_LAG = 4096  # In fronts, between one row or plane and the next.
MIN_TILE_WIDTH = 32
ROW_GAP = 8  # At least this many positions lie between two rows,
PLANE_GAP = 2  # and this many rows between two planes.
BLOCK_CELLS = 2048  # A longer front is cut into blocks.
MIN_LANE_CELLS = 48  # A shorter trellis would gain too little, and fewer lanes decode more slowly.

# The taps.
N_BORDERS = N_NEIGHBOURS + 1  # A cell's border is the rank of its first unknown neighbour. The last has none.
MAX_TAP_PRECISION = 24
MAX_TAP_CODE = 1 << 24
MAX_ORIGIN = 1 << 40
MAX_SPREAD_OCTAVES = 30

# The context. Scales are in steps.
SCALE_FLOOR = 0.3
MAX_SCALE = 2.0**24
FLAT_STEPS = 0.25  # A mean this near its closest neighbour becomes that, so that flat areas do not drift.
MEMORY_RATE = 1 / 16  # At which a cell's remembered scale follows its residual.
SOFT_KNEE = 3.0  # In scales: where a soft input is halfway to its end.
LEARNING_RATE = 0.15625  # Of a line's adaptive filter.
ENERGY_FLOOR = 4.0  # Added to the squares of its inputs.
MERIT_RATE = 1 / 16  # At which the record of that filter's success follows it.

# The network.
N_TRAITS = 16  # The inputs that are not one for each near neighbour.
N_SCAN_INPUTS = 2 * N_NEAR + N_TRAITS
LAYER_WIDTH = 32  # The neurons of the second and third layer. The first has one or two times as many.
MAX_FIRST_WIDTH = 2 * LAYER_WIDTH
MAX_SCAN_BIAS = 1024
MAX_QUANTUM = 8  # The changes to the shipped weights are multiples of a quantum.
SUM_UNIT = 2048  # 1.0 in the last layer's sums.
SHAPES_PER_OUTPUT = 2  # Those that an output of 1.0 spans.
GATE_GAIN = 0.25  # What an output of 1.0 gives a neighbour's residual.

# The last outputs. The others are gates on the residuals of the near neighbours.
BASE_GATE = 27  # On twice the base scale,
SLOPE_GATE = 28  # on half the mean slope,
FILTER_GATE = 29  # and on four times the adaptive filter's guess.
SCAN_SCALE_OUTPUT = 30
SCAN_SHAPE_OUTPUT = 31

# The smoothing.
SURPRISE_FLOOR = 0.3  # In squared steps. Added to a cell's variance, and to a quarter of its squared miss.
SMOOTHING_UNIT = 256
MAX_SMOOTHING_CODE = 8 * SMOOTHING_UNIT
