"""Records which rule set a frame's size. It rides in the first byte of the payload, above the codec's number.

So it is free: an array that the default keeps exact is not a byte larger than under `lossless`.
"""

from nnlpzip.arrays import Rule
from nnlpzip.errors import CorruptError

_RULE_UNIT = 16  # The numbers of the codecs lie below it.
_STEP = 15 * _RULE_UNIT  # Plus the rule, it marks a frame that is a step of a shared record.


def with_rule(payload: bytes, rule: Rule) -> bytes:
    if rule == Rule.TARGET:
        return payload
    return bytes([rule * _RULE_UNIT + payload[0]]) + payload[1:]


def step_marker(rule: Rule) -> bytes:
    return bytes([_STEP + rule])


def rule_of_step(marked: memoryview, version: int) -> Rule | None:
    """None unless the frame is a step of a shared record."""
    if version < 2 or not marked or marked[0] < _STEP:
        return None
    return _known_rule(marked[0] - _STEP)


def _known_rule(number: int) -> Rule:
    if number > max(Rule):
        raise CorruptError("its rule is unknown")
    return Rule(number)


def without_rule(marked: memoryview, version: int) -> tuple[memoryview, Rule]:
    """The payload as its codec wrote it, and the rule."""
    if version < 2 or not marked or marked[0] < _RULE_UNIT:
        return marked, Rule.TARGET
    rule, codec = divmod(marked[0], _RULE_UNIT)
    return memoryview(bytes([codec]) + marked[1:]), _known_rule(rule)
