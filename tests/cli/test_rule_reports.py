"""`c` and `info` say which rule set the size."""

import json
from dataclasses import replace

import numpy as np
import pytest
from forging import records_of, smooth, stream_of

import nnlpzip
from nnlpzip.arrays import Rule
from nnlpzip.cli.report import RULE_WORDS
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.container.items import parse_frame
from nnlpzip.container.rules import with_rule, without_rule
from nnlpzip.pipeline import coders

pytestmark = pytest.mark.usefixtures("work")
NOISE = np.random.default_rng(0).standard_normal((4, 4096)).astype("f4").reshape(-1)


@pytest.fixture
def ruled_by(monkeypatch):
    """Makes each frame name the rule that a function gives for its first row."""
    encode = coders.encode_frame
    return lambda rule_at: monkeypatch.setattr(
        coders, "encode_frame", lambda frame: replace(encode(frame), rule=rule_at(frame.start))
    )


def test_every_rule_has_words_and_fits_beside_every_codec():
    assert set(RULE_WORDS) == set(Rule) - {Rule.TARGET}
    for rule in Rule:
        for codec in Codec:
            payload = bytes([codec, 200])
            assert without_rule(memoryview(with_rule(payload, rule)), 2) == (payload, rule)


@pytest.mark.parametrize("target", [{"rmse": 0.1}, {"lossless": True}], ids=str)
def test_a_rule_costs_nothing_and_changes_no_value(ruled_by, target):
    plain = nnlpzip.compress(NOISE, **target)
    ruled_by(lambda _: Rule.WHOLE_NUMBERS)
    ruled = nnlpzip.compress(NOISE, **target)
    assert ruled != plain and len(ruled) == len(plain)
    assert np.array_equal(nnlpzip.decompress(ruled), nnlpzip.decompress(plain))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("TARGET TARGET TARGET TARGET", None),
        ("BANDS BANDS BANDS BANDS", ", size set by weak frequency bands"),
        ("TARGET WINDOWS TARGET TARGET", ", 25% of the size set by quiet passages"),
        ("BANDS WINDOWS WINDOWS TARGET", ", 75% of the size set by quiet passages and weak frequency bands"),
    ],
)
def test_rules_are_summed_by_bytes(cli, small_frames, ruled_by, rules, words):
    names = rules.split()
    ruled_by(lambda row: Rule[names[row // 4096]])
    np.save("a.npy", NOISE)
    file_line = cli("c", "a.npy", "--rmse", 0.01).stderr
    *_, array_line = info = cli("info", "a.npy.nlz").stdout.decode().splitlines()
    for line in (file_line, info[0], array_line):
        assert words in line if words else "set by" not in line
    facts = json.loads(cli("info", "--json", "a.npy.nlz").stdout)
    (array,) = facts["members"][0]["arrays"]
    assert facts["rule"] == array["rule"] == max(names, key=names.count).lower()
    shares = {name.lower(): names.count(name) / 4 * array["compressed_bytes"] for name in names}
    assert facts["bytes_by_rule"] == pytest.approx(shares, rel=0.02)


def test_an_unknown_rule_is_damage():
    (record,) = records_of(nnlpzip.compress(smooth(40, 40), lossless=True))
    body = bytearray(record.body)
    body[-len(parse_frame(record, None).payload)] |= 0xE0  # The last that does not mark a step of a series.
    with pytest.raises(nnlpzip.CorruptError, match="its rule is unknown"):
        nnlpzip.decompress(stream_of((record.type, bytes(body))))
