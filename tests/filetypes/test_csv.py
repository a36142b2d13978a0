import csv
import io
import json

import numpy as np
import pytest
from stand_in import arrays_of, field, off_by, rebuilt, take_apart

from nnlpzip.errors import InputError
from nnlpzip.filetypes.tables import rows as csv_rows
from nnlpzip.settings import LOSSLESS, Target

N_ROWS = 200
NOISE = np.random.default_rng(3).normal(size=N_ROWS)
COLUMNS = {
    "when": [f"2020-01-01 00:{row // 60:02}:{row % 60:02}" for row in range(N_ROWS)],
    "elapsed": [f"{row % 100 * 0.37:.2f}" for row in range(N_ROWS)],
    "start_time": [f"{1.7e9 + value:.4f}" for value in NOISE],
    "count": [str(int(value * 1000)) for value in NOISE],
    "count as float": [f"{int(value * 1000)}.0" for value in NOISE],
    "code": [f"{int(abs(value) * 100):05}" for value in NOISE],
    "huge": [str(2**62 + int(value * 1000)) for value in NOISE],
    "note": [f'a "b", 1.5\nline {row}' if row % 7 == 0 else "é" for row in range(N_ROWS)],
    "fixed": [f"{20 + 9 * value:.4f}" for value in NOISE],
    "trimmed": [f"{round(20 + 9 * value, 1 + row % 4):.6g}" for row, value in enumerate(NOISE)],
    "full": [repr(float(value)) if row % 9 else "NA" for row, value in enumerate(NOISE)],
    "exponent": [f"{10**value:.3E}" for value in NOISE],
}
MEASURED = {"fixed", "trimmed", "full", "exponent"}


def table(columns=COLUMNS, **dialect) -> bytes:
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue().encode()


def columns_of(data: bytes, **dialect) -> dict[str, tuple[str, ...]]:
    return {name: cells for name, *cells in zip(*csv.reader(io.StringIO(data.decode(), ""), **dialect), strict=True)}


def lossy_names(data: bytes, **options) -> set[str]:
    return {name for name, array in arrays_of(data, **options).items() if not array.traits.exact}


def n_decimals(cell: str) -> int:
    return len(cell.upper().partition("E")[0].partition(".")[2])


@pytest.mark.parametrize("bound", [0.0001, 0.01, 0.05, 0.1, 3.0])
@pytest.mark.parametrize("dialect", [{}, {"delimiter": "\t", "lineterminator": "\n"}, {"quoting": csv.QUOTE_ALL}])
def test_the_bound_holds_in_the_text_and_nothing_gains_a_digit(bound, dialect):
    data = table(**dialect)
    result = columns_of(rebuilt(data, off_by(bound), target=Target("max_error", bound, True)), **dialect)
    assert {name for name in COLUMNS if result[name] != COLUMNS[name]} - MEASURED == set()
    assert result["full"] != COLUMNS["full"]
    for name in MEASURED:
        pairs = [(old, new) for old, new in zip(COLUMNS[name], result[name], strict=True) if old != "NA"]
        assert all(n_decimals(new) <= n_decimals(old) for old, new in pairs)
        old, new = np.array(pairs, float).T
        assert np.abs(new - old).max() <= bound
        assert old.min() <= new.min() <= new.max() <= old.max()


@pytest.mark.parametrize("share", [0.3, 0.6, 1.0])
def test_rounding_adds_no_more_than_the_slack(share):
    cells = [f"{value:.2f}" for value in 5 * NOISE]
    target = Target("rmse", 0.01 / share, True)
    result = columns_of(rebuilt(table({"x": cells}), off_by(target.value), target=target))["x"]
    assert np.sqrt(np.mean((np.array(result, float) - np.array(cells, float)) ** 2)) <= target.value


PLAIN = table({"a": COLUMNS["fixed"], "b": COLUMNS["full"]}, lineterminator="\n")
VARIANTS = {
    "carriage returns": PLAIN.replace(b"\n", b"\r"),
    "no last newline": PLAIN[:-1],
    "byte order mark": b"\xef\xbb\xbf" + PLAIN,
    "title": b"Station 5, \xb0C\n\n" + PLAIN + b"\nTotal: 12.5\n",
    "padded title and units": b"Station,\n,\n" + PLAIN.replace(b"a,b\n", b"a,b\nK,mm\n"),
    "comments": b"# made by hand\n# " + PLAIN.replace(b"NA\n", b"NA\n# gap,1.5\n\n"),
    "spaces": PLAIN.replace(b",", b",  "),
    "decimal commas": PLAIN.replace(b",", b";").replace(b".", b","),
    "bars": PLAIN.replace(b",", b"|"),
    "trailing delimiters": PLAIN.replace(b"\n", b",\n"),
    "row names from R": b"a,b\n" + b"".join(b'"r",' + row for row in PLAIN.splitlines(True)[1:]),
    "an unclosed quote": PLAIN + b'"1.5,2.5\n3.5,4.5\n',
}


@pytest.mark.parametrize("name", VARIANTS)
def test_tables_as_people_save_them(name):
    assert lossy_names(VARIANTS[name]) == {"a", "b"}
    assert rebuilt(VARIANTS[name], pipe=True) == VARIANTS[name]


def test_lossless_returns_the_same_text():
    assert lossy_names(table()) == MEASURED
    assert lossy_names(table(), target=LOSSLESS) == set()
    assert rebuilt(table()) == rebuilt(table(), target=LOSSLESS) == table()


def test_a_header_of_numbers_is_exact():
    data = table({"400.5": COLUMNS["fixed"], "401.5": COLUMNS["fixed"]})
    assert rebuilt(data, off_by(1)).startswith(b"400.5,401.5\r\n")


@pytest.mark.parametrize("rows", [b"Total,9999.5\nMean,0.25\n", b",9999.5\n"])
def test_totals_are_exact_and_do_not_set_the_scale(rows):
    assert rebuilt(PLAIN + rows, off_by(1)).endswith(rows)
    assert max(part[1].max() for part in take_apart(PLAIN + rows)[1] if not isinstance(part, bytes)) < 100


def test_what_may_be_thousands_is_exact():
    cells = [f"{int(abs(value) * 5000):,}" for value in NOISE]
    assert lossy_names(table({"a": cells, "b": COLUMNS["fixed"]})) == {"b"}
    assert lossy_names(table({"a": [cell.replace(",", ".") for cell in cells], "b": cells}, delimiter=";")) == set()


def test_long_tables_come_in_blocks_that_follow_the_stretches(monkeypatch):
    monkeypatch.setattr(csv_rows, "MAX_ROW_BYTES", 5000)
    data = table({"x": [f"{value:.7f}" for value in field(40000)], "y": ["a\nb"] * 40000}) + b"z" * 6000 + b"\n1.5,a\n"
    assert [len(part[1]) for part in take_apart(data)[1] if not isinstance(part, bytes)] == [32768, 7232]
    assert rebuilt(data) == data


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"x": NOISE.tolist()}, indent=1),
        "".join(json.dumps([value, 1.5, 2.5]) + "\n" for value in NOISE),
        "".join(json.dumps({"x": [1, value, 2]}) + "\n" for value in NOISE),
        "WEIGHTS = (\n" + "".join(f"    {value}, {value},\n" for value in NOISE) + ")\n",
        "<values>\n" + "".join(f"{value}\n" for value in NOISE) + "</values>\n",
        "Some prose, with 1.5, and more.\nAnd a second line.\n",
    ],
)
def test_other_text_is_no_table(text):
    with pytest.raises(InputError, match="no table"):
        take_apart(text.encode())
