"""The numbers that define the bitstream, each under the section of the specification that gives its meaning.

None may change, since released files depend on them; only a bound on flags grows, with a new flag. docs/codec.md lists
what else is frozen. Any other constant in this package follows from these, or says that no file depends on it:
"Speed only" and "Encoder only" may take any value, and "Memory only" any that is large enough.
"""

import numpy as np
from numpy import float32

# --- docs/format.md#fields

MAX_VARINT_BYTES = 10  # Enough for 64 bits.

# --- docs/format-frames.md#format-frames

MAX_PAYLOAD_DEPTH = 3  # Of payloads within payloads.

# --- docs/format-frames.md#stored

MAX_SHUFFLED_ITEM_BYTES = 16  # Longer values are never shuffled.

# --- docs/format-frames.md#the-samples-header

SAMPLES_PLANAR = 1  # A flag: the working array holds one channel after another.
SAMPLES_HAVE_SPECIALS = 2  # A flag: special cells follow the range.
SAMPLES_HAVE_SIGNS = 4  # A flag: then comes a bit for each column that is never negative.
SAMPLES_HAVE_ZEROING = 8  # A flag: then which values near zero become zero.
SAMPLES_HAVE_PART_RANGES = 16  # A flag: then the ranges of the real and the imaginary parts.
MAX_SAMPLES_FLAGS = 31

SAFE_FLOAT32 = 2.0**60  # Floats with a peak within this factor of one are estimated in float32: squares stay in range.
SAFE_FLOAT64 = 2.0**500  # The same for float64. Values with a peak beyond it are rescaled.
RESCALING_OCTAVES = 600  # By how much they are rescaled.
SAFE_FLOAT32_INTEGER = 1 << 20  # Integers up to this are estimated in float32, which leaves them bits for a fraction.
SAFE_INTEGER = 2**52  # The same for float64. Larger integers count from the least.
WIDE_SPAN_CLEARED_BITS = 11  # A 64-bit span less these low bits is a float64 that is no larger than the span.

# --- docs/format-frames.md#masks

MASK_RUN_CELLS = 32  # A mask's rows are cut into runs this long. A run must fit in one vector.
MASK_SAME_ROW_CONTEXT = 2048  # The first of four. The contexts of single cells come before it.
MASK_UNIFORM_CONTEXT = 2052  # The first of sixteen, for whether a run is all one value.
MASK_MARGIN = 2  # How far a cell's context reaches, up and to each side. Cells outside the mask count as 0.

# --- docs/format-frames.md#stacks

MAX_LAYERS = 7  # Also the mask of their number in an outline's flags.
OUTLINE_CORRECTED_FLAG = 8
OUTLINE_AXES_SHIFT = 4  # The flags' high bits hold the number of axes, less MIN_AXES.
MAX_MODEL_ID = 255
OWN_MODEL = 0  # In place of a shipped model's id: the model that travels in the file.

# --- docs/format-frames.md#numbered

MAX_NUMBERS_MIDDLE = 1 << 61  # With the reach added, a number still fits an int64.
MAX_NUMBERS_REACH = 1 << 51  # A float64 estimate holds every number within it.
GEOMETRIC_KNEE_LEVEL = 1.5  # With it, the line below the knee meets the curve above at the same slope.
MAX_GEOMETRIC_OCTAVES = 2200  # Above the knee. More than a float64 spans.

MAX_RANKS = 4096  # The longest table of distinct values.

SPLIT_LEVEL_HEADROOM = 64  # How far the level of split floats may lie above the count of exponents.

MAX_LATTICE_SLOTS_PER_CELL = 4  # A lattice that spans more points than this has a fix for each cell.

# --- docs/format-frames.md#staged-2

MAX_STAGES = 4

MAX_CURVE_CODE = 1000 * 64  # A curve's floor, and its knee over its floor, lie within 2**1000 of one.
LN_2 = 0.6931471805599453
ROOT_2 = 1.4142135623730951
# The terms of two series, from the highest power down: 2 atanh(t) / t in t squared, and the exponential.
LOGARITHM_SERIES = 2 / np.arange(17, 0, -2)
EXPONENTIAL_SERIES = 1 / np.cumprod([1, *range(1, 12)])[::-1].copy()

LEVELS_ARE_FLOAT64 = 1  # A flag.
LEVELS_HAVE_SIGNS = 2  # A flag: a mask of the negative cells follows the curve.
MAX_LEVEL_OCTAVES = 50

REFINEMENT_MODEL = 1  # The shipped model whose tables code a refinement.
REFINEMENT_RUN_CELLS = 256  # So many cells share a noise code.
MAX_NOISE_CODE = 4095  # The top 13 bits of a positive float64.
N_REFINEMENT_CLASSES = 96  # Half octaves above the noise.
N_REFINEMENT_SCALES = 138  # The plain scales, and six for each octave of wide ones.

# --- docs/format-layers.md#portable-functions

OCTAVE_STEPS = 64  # `power_of_two` counts in this many steps to the octave.
SINE_SERIES_ORDER = 20  # The sine's Taylor series runs to one power above this.

# --- docs/format-layers.md#the-header

# A header names its trellis code by an index into `TRELLIS_CODES`.
PLAIN_ROUNDING = 0
FEW_STATES = 1
SOME_STATES = 2
MANY_STATES = 3

OFFSET_FRACTION = 16  # Offsets count this many to the unit.
MAX_OFFSET = 1 << 60  # Of a layer, a row or a column.
MAX_LAYER_EXPONENT = 1000  # Keeps the unit a normal float64.

# A header's flags.
LAYER_KIND_MASK = 3  # A `Pyramid`, or the MDCT.
LAYER_KIND_MDCT = 3
LAYER_CODE_SHIFT = 2
LAYER_CODE_MASK = 3
LAYER_NETWORK_FLAG = 16
LAYER_WHOLE_FLAG = 32
LAYER_SCALED_FLAG = 64
LAYER_MAPPED_FLAG = 128
LAYER_PATCH_FLAG = 256
LAYER_SCANNED_FLAG = 512
MAX_LAYER_FLAGS = 1023

AXIS_ROLE_BITS = 2  # The roles share a byte, the first axis lowest.
AXIS_ROLE_MASK = (1 << AXIS_ROLE_BITS) - 1

MIN_AXES = 2  # Of a working array.
MAX_AXES = 4  # Of a working array.
MAX_MATRIX_SIDE = 1024  # The longest axis that a cosine transform or a rotation may take.

# --- docs/format-layers.md#scaling

LINE_GAIN_CODES_PER_OCTAVE = 2
MAX_LINE_GAIN_CODE = 400 * LINE_GAIN_CODES_PER_OCTAVE  # The least gain of a row or column is 2**-400.

# --- docs/format-layers.md#regions-2

PARTITION_AXES = 3
MAX_REGION_SIDE = 1 << 30
MAX_GAIN_FRACTION_BITS = 10
MAX_GAIN_OCTAVES = 120  # Keeps a gain a normal float32.
REGION_OFFSET_FRACTION = 4  # A region's offset counts this many to its unit.
MAX_PATCH_PARTITIONS = 8

# --- docs/format-layers.md#transforms-along-an-axis

# Each step adds this much of both neighbours: to the odd cells, then to the even ones, and so on.
WAVELET_LIFTS = np.array([-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971], float32)
# By depth, the gains of the two bands that give every synthesis function unit energy.
WAVELET_GAINS = np.array([(1.1397, 0.8873), (1.1771, 0.8628), (1.1616, 0.8737), (1.1527, 0.8793), (1.1502, 0.8811)])
CUBIC_NEAR_TAP = 9 / 16  # The weight of each of the two nearest coarse cells.
CUBIC_FAR_TAP = 1 / 16  # That of the next two, which are subtracted.
CUBIC_LIFTS = (0.5, -0.5, 0.25)  # The same taps as lifts of the odd, the even and the odd cells.

# --- docs/format-layers.md#separable-plans

# These three were chosen for speed, but they fix the order in which cells are coded, so they define the bits.
SHORT_ROW = 24  # If rows are shorter, the active axes are sorted by length, so that fewer lanes are idle.
MIN_ROW = 8  # If every active axis is shorter, the longest axis joins them, so that less is padding.
FEW_ROWS = 16  # So few plain rows are joined end to end, since the padding around them would outweigh them.
MAX_PLANE_AXES = 3  # Any further leading axes are merged.
MAX_ROTATION_ENTRY = 1 << 26  # In size. Its square is exact in a float64.

EXTENSION_RINGS = 2  # How many cells deep known values are extended into a hole.

# --- docs/format-layers.md#the-mdct

MIN_BLOCK_BITS = 5  # The smallest MDCT block is 32 samples.
MAX_BLOCK_BITS = 15  # The largest is one stretch.
KAISER_BETA = 8.0  # The shape of the MDCT's window.
KAISER_SERIES_TERMS = 24  # Of the Bessel function's power series.

N_BANDS = 13  # Octaves down from the highest frequency; the last takes all that is left.
STRETCH_CODE_STEPS = 2  # From one code of a stretch's gain to the next, in 64ths of an octave.
BAND_CODE_STEPS = 8  # Likewise for a band's cap.
MAX_STRETCH_CODE = 50 * OCTAVE_STEPS // STRETCH_CODE_STEPS  # 50 octaves either way.
MAX_BAND_CODE = 40 * OCTAVE_STEPS // BAND_CODE_STEPS  # 40 octaves down.
MAX_MDCT_PADDING = 2  # Blocks may cover this many times the samples, and one smallest block more.
MDCT_QUADRATURE_FLAG = 1
MDCT_ROTATION_FLAG = 2
MDCT_GAINS_FLAG = 4
MAX_MDCT_FLAGS = 7

# --- docs/format-layers.md#planes

MAX_ROOT_INDEX = 1 << 40  # In magnitude.

PROFILE_CODES_PER_OCTAVE = 2  # The resolution of a profile's scales.
MAX_PROFILE_CODE = 40 * PROFILE_CODES_PER_OCTAVE  # In magnitude.

# --- docs/format-frames.md#stacks

MAX_CORRECTION_ROUNDS = 8  # Of corrections in one stack.
CORRECTION_CODES_PER_OCTAVE = 2
MAX_CORRECTION_CODE = 1070 * CORRECTION_CODES_PER_OCTAVE  # Reaches float64's denormals.

# --- docs/format-passes.md#models

MODEL_MAGIC = b"NLZN"  # The first bytes of a model file.
SHIPPED_MODELS = {1: "default-1.model"}  # By the id in a frame. A better model is a new file; old ones stay for ever.

NETWORK_WIDTHS = (32, 16, 8, 4)  # The network's inputs, two hidden layers and outputs.
N_INPUTS = NETWORK_WIDTHS[0]
N_OUTPUTS = NETWORK_WIDTHS[-1]
MEAN_OUTPUT = 0  # The output that moves a cell's predicted value.
SCALE_OUTPUT = 1  # The output that is added to the log of its scale.
SHAPE_OUTPUT = 2  # The output that says how heavy its tails are.
CENTROID_OUTPUT = 3  # The output that is added to the centroid shift of the points of magnitude 1.
N_PASS_TYPES = 128  # The first layer has weights of its own for each; the others are shared.
OUTPUT_UNIT = 256  # 1.0 in the outputs.
BYTE_UNIT = 32  # 1.0 in the inputs and activations, which are unsigned bytes.
INPUT_ZERO = 128  # 0.0 in the inputs.
MAX_BYTE = 255  # Inputs and activations are clipped to this.
WEIGHT_UNIT = 64  # 1.0 in the weights.
MAX_WEIGHT = WEIGHT_UNIT  # Two products then fit in an int16, which CPUs without byte sums need.
HIDDEN_SHIFT = 6  # Takes a hidden layer's sums to BYTE_UNIT.
OUTPUT_SHIFT = 3  # Takes the last layer's sums to OUTPUT_UNIT.
NETWORK_SHIFTS = (HIDDEN_SHIFT, HIDDEN_SHIFT, OUTPUT_SHIFT)
BIAS_BITS = 3  # A bias is stored without this many low bits.

ALPHABET = 32  # The symbols of each rANS table.
PROB_BITS = 15  # The precision of rANS.
PROB_ONE = 1 << PROB_BITS  # What each table's frequencies add up to.
SCALES_PER_OCTAVE = 6
LOWEST_OCTAVE = -4  # Of the scale, in steps.
N_PLAIN_SCALES = 48  # One more octave of tables follows; it serves all larger scales, with low bits sent raw.
N_SCALES = N_PLAIN_SCALES + SCALES_PER_OCTAVE
N_SHAPES = 7  # The last is used when the network is off.
N_CONTEXTS = N_SCALES * N_SHAPES  # A context is scale * N_SHAPES + shape.
TABLES_PER_CONTEXT = 3  # Its tables: for q_v = 0, for q_v = 1, and for plain rounding.
PLAIN_ROUNDING_TABLE = 2
N_TABLES = N_CONTEXTS * TABLES_PER_CONTEXT

# From some scale on, a context is on a lattice: its points with q_v = 1 are the odd ones alone. Below that they
# include zero, and q_c ignores their sign, which suits samples that are mostly zero. The scale rises with the
# shape, and is the lesser of two straight lines.
LATTICE_STEEP_START = 14  # The scale at shape 0, on the steep line.
LATTICE_STEEP_SLOPE = 3  # Scales for each shape.
LATTICE_GENTLE_START = 18  # The other line rises by one scale for each shape.
LATTICE_SCALES = np.array(
    [min(LATTICE_STEEP_START + LATTICE_STEEP_SLOPE * shape, LATTICE_GENTLE_START + shape) for shape in range(N_SHAPES)]
)

CENTROID_SCALES = 36  # Below this scale, the points of magnitude 1 and 2 are shifted towards their centroids.
N_CENTROID_CONTEXTS = CENTROID_SCALES * N_SHAPES
CENTROID_SHIFT_UNIT = 128  # One step, in a model's centroid shifts.
POINT_UNIT = 1024  # One step, in the network's centroid shift and in the points that kernels rebuild.

# --- docs/format-passes.md#streams

STATE_MIN = 1 << 31  # Between symbols, STATE_MIN <= state < 2**63. A symbol takes at most 15 + 16 bits.
SOME_RANS_STATES = 4  # A stream has one state, or this many, or the most.
MAX_RANS_STATES = 32
RAW_BITS_PER_SYMBOL = 16  # At most.

N_BIT_CONTEXTS = 2304  # Of the adaptive bits in one stream.
SLOWEST_ADAPTATION = 62  # A context stops counting its uses here.
MIN_BIT_FREQUENCY = 8  # Of either value of an adaptive bit.
LEAN_FRACTION_BITS = 7  # A context's lean is this much finer than a frequency.
CERTAIN_LEAN_BITS = PROB_BITS - 1 + LEAN_FRACTION_BITS  # The lean of a bit that is always 0.
ADAPTATION_SHARE_BITS = 16  # The precision of the share by which a lean moves.

NUMBER_CONTEXTS = 32  # Adaptive bits that one kind of number takes: for its length, its second bit and its sign.
LAST_LENGTH_CONTEXT = 19  # Longer lengths share it.
SECOND_BIT_CONTEXTS = 11  # One for each length from 1 on; longer ones share the last.
SIGN_CONTEXT = NUMBER_CONTEXTS - 1
MAX_NUMBER_BITS = 62  # A number's length in unary stops here.

FIRST_LIST_CONTEXT = 24 * NUMBER_CONTEXTS  # The contexts below it belong to the passes.
N_LIST_CLASSES = 24  # Sets of contexts, by the bit length of a list's recent magnitude.
SHORT_LIST = 200  # A list of up to this many items uses the first set alone.
LIST_MEMORY_BITS = 3  # The recent magnitude is a running mean of about 2**3 items.
MAX_RECENT_MAGNITUDE = 1 << 40  # No item counts for more in that mean.
MAX_PACKED_NUMBER = 1 << 61  # In size, in a list with a stream of its own.

# --- docs/format-passes.md#a-levels-layout

MAX_ROOT_CELLS = 32  # A pyramid stops at this size,
MAX_PLAIN_ROOT_CELLS = 128  # and a plain one at this.
LINE_PADS = (12, 13)  # Cells before and after a coset of one axis, which can afford distant neighbours.
ROW_PADS = (1, 2)  # Cells before and after each row of any other coset.
PREDICTION_STEP_CODES_PER_AXIS = 11  # Each prediction level makes coarser levels' steps finer by this, per active axis,
MAX_PREDICTION_STEP_CODES = 112  # up to this. Both count OCTAVE_STEPS to the octave.

MAX_TAPS = 32  # The neighbours that can predict a cell's mean.
N_SIGNED_NEIGHBOURS = 12  # Those whose residuals the network sees.
N_FACES = 6  # Those in the cell's own coset whose validity it sees.
MAX_GROUP_SIZES = (8, 6, 2, 2, 2, 2, 2, 2, 4, 6, 6)  # Of the groups of neighbours that predict a cell's scale.
SCALE_MAP_GROUP = len(MAX_GROUP_SIZES)  # One more group is the cell's place in the scale map.
N_GROUPS = SCALE_MAP_GROUP + 1  # With that one.
STRAIGHT_DISTANCE_WEIGHT = 11  # Neighbours are ranked by their squared distance times this if they lie along an axis,
DIAGONAL_DISTANCE_WEIGHT = 20  # and times this if not.

FIRST_PASS_TYPES = {(1, 1): 0, (2, 1): 2, (2, 2): 4, (3, 1): 10, (3, 2): 12, (3, 3): 18}  # By (n_axes, n_active).
PASS_TYPES_PER_PYRAMID = 32  # Each kind of pyramid has a range of pass types.
SPECTRUM_PASS_RANGE = 3  # So has the finest level of an MDCT plane.

# --- docs/format-passes.md#passes

HAS_TAPS_CONTEXT = 0  # Of an adaptive bit. The next serves passes of more than SMALL_TAPS_PASS_VECTORS.
ANY_LIVE_CONTEXT = 2  # The next serves passes of more than SMALL_LIVE_PASS_VECTORS.
ALL_LIVE_CONTEXT = 4  # Whether every candidate is live.
HAS_GAIN_CONTEXT = 5  # Whether the default scale weights get a gain.
HAS_SCALE_WEIGHTS_CONTEXT = 6  # Whether the pass has scale weights of its own.
LIVE_FLAG_CONTEXT = 32  # The first of 60: by activity, and by the flag before.
TRIM_CONTEXT = 3 * NUMBER_CONTEXTS  # The first of a number's adaptive bits, as are those below.
STEP_CHANGE_CONTEXT = 4 * NUMBER_CONTEXTS  # The change of the step code.
SCALE_GAIN_CONTEXT = 5 * NUMBER_CONTEXTS  # The gain on the default scale weights.
NEAR_TAP_CONTEXT = 6 * NUMBER_CONTEXTS  # The weights of taps before FIRST_MIDDLE_TAP,
MIDDLE_TAP_CONTEXT = 7 * NUMBER_CONTEXTS  # of those before FIRST_FAR_TAP,
FAR_TAP_CONTEXT = 8 * NUMBER_CONTEXTS  # and of the rest.
SCALE_WEIGHT_CONTEXT = 9 * NUMBER_CONTEXTS  # The first scale weight; each has contexts of its own.

MIN_OWN_STEP_VECTORS = 24  # A smaller pass keeps the step of the one before.
MAX_STEP_CODE = 24  # In magnitude. It counts OCTAVE_STEPS to the octave.
MAX_POWER_OCTAVES = 31  # Where `clipped_power_of_two` clips.

MIN_TAPS_VECTORS = 3  # A smaller pass has no taps.
SMALL_TAPS_PASS_VECTORS = 32  # See HAS_TAPS_CONTEXT.
TAP_COUNT_BITS = 5  # They hold the count less one.
TAP_PRECISION_BITS = 4  # They hold the precision less MIN_TAP_PRECISION.
MIN_TAP_PRECISION = 3  # The fractional bits of a tap's weight.
MAX_TAP_PRECISION = MIN_TAP_PRECISION + (1 << TAP_PRECISION_BITS) - 1  # The most that can be sent.
FIRST_MIDDLE_TAP = 4  # See NEAR_TAP_CONTEXT.
FIRST_FAR_TAP = 12  # See MIDDLE_TAP_CONTEXT.

SMALL_LIVE_PASS_VECTORS = 8  # See ANY_LIVE_CONTEXT.
N_ACTIVITY_NEIGHBOURS = 8  # The signed neighbours that tell a vector's activity.
DETAIL_ACTIVITY_EDGES = (0, 6, 16, 40, 100)  # Between the classes of those neighbours' total magnitude, in steps.
COARSE_ACTIVITY_EDGES = (0, 5, 14, 40)  # Likewise for the centres.

DEFAULT_SCALE_WEIGHTS = (3, 2, 2, 2, 2, 4, 4, 4, 3, 3, 4, 8)  # For each group, before they are made to sum to 1.
MIN_SCALE_GAIN_VECTORS = 2  # With fewer live vectors, a pass keeps the default scale weights.
MIN_SCALE_WEIGHTS_VECTORS = 16  # With fewer, it can only give them a gain.
SCALE_WEIGHT_CODES_PER_OCTAVE = 2  # Of the weights, and of the gain.
UNIT_SCALE_WEIGHT_CODE = 12  # The code of the weight 1. Code 0 is the weight 0.
MAX_SCALE_WEIGHT_CODE = 64  # Larger codes are read as this.
TRIM_CODES_PER_OCTAVE = 16  # The trim is a factor on all scale weights, which makes up for their rounding.

MIN_BASE_SCALE = 0.0625  # In steps, as are all magnitudes here.
MAX_BASE_SCALE = 2.0**24  # Keeps the scale of a damaged stream finite.
N_SCALE_WEIGHTS = N_GROUPS + 1  # One for each group, and a constant.
SPREAD_MARGIN = 0.5  # A sample's spread is its base scale and this.
LOG_INPUT_FLOOR = 0.125  # Added to a magnitude before its logarithm is taken.
LOG_INPUT_SHIFT = 18  # Leaves BYTE_UNIT of a float's bits to the octave.
SOFT_INPUT_DAMPING = 0.25  # Values are divided by the spread and this share of their size, which bounds them.

# The network's inputs. They are bytes, and are written four at a time.
GROUP_INPUTS = 0  # The first of N_GROUPS: the logarithm of each group's mean magnitude, against the base scale.
BASE_SCALE_INPUT = 12  # The logarithm of the base scale.
CONSTANT_WEIGHT_INPUT = 13  # The constant among the scale weights, if they are not the defaults.
MISSING_FACES_INPUT = 14  # How many of the six cells around are not valid.
MEAN_INPUT = 15  # What the taps predict.
ROUNDING_INPUT = 16  # Whether the code is plain rounding.
TAP_INPUTS = 17  # The first of three: the values of the nearest taps.
RESIDUAL_INPUTS = 20  # The first of N_SIGNED_NEIGHBOURS: their residuals.

SIGNED_INPUTS = [MEAN_INPUT, *range(TAP_INPUTS, RESIDUAL_INPUTS + N_SIGNED_NEIGHBOURS)]  # They flip with the data.

MEAN_OUTPUT_GAIN = 0.25 / OUTPUT_UNIT  # The share of a sample's spread by which one unit of the mean output moves it.
SHAPE_OUTPUT_BITS = 8  # The shape output spans one table in 2**SHAPE_OUTPUT_BITS.
LAST_CENTROID_CONTEXT = 255  # Later contexts share its centroid shifts, which are zero.

# --- docs/format-passes.md#points

# Longer blocks lose less at their ends; shorter ones keep the encoder's search in cache.
TRELLIS_BLOCK_VECTORS = 512
LONG_TRELLIS_BLOCK_VECTORS = 2048  # For the code of 512 states.

ESCAPE = ALPHABET - 1  # The symbol that stands for itself and all larger ones.
ESCAPE_LENGTH_BITS = 5  # They hold the bit length of what lies beyond the escape.
MAX_INDEX = 1 << 27  # Larger indices are clipped to it.
MAX_WIDE_OCTAVES = 15  # The octaves of scale past the plain ones. Each sends one more low bit raw.
FIRST_WIDE_LOW_BITS = 2  # The raw bits in the first of those octaves.
CHECKSUM_FACTOR = 3  # Both the sum of a lane's points and the checksum are multiplied by it before each term.
