import io
import warnings
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from stand_in import arrays_of, field, off_by, rebuilt, restored, take_apart

from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySpec, DecodedArray
from nnlpzip.errors import ArgumentError, InputError
from nnlpzip.filetypes.base import RawLayout, StoreExactly

ARRAYS = {
    "grid": field(5, 30, 40).astype("f4"),
    "fortran": np.asfortranarray(field(30, 40, 3)),
    "big-endian": field(1000).astype(">f2"),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3)),
    "complex": field(40, 2).view("c16"),
    "text": np.array(["a", "bcd"]),
    "dates": np.arange("2020", "2021", dtype="M8[D]"),
    "records": np.ones(7, np.dtype([("é", "u1"), ("b", "f8", (2,))], align=True)),
    "unicode field": np.ones(7, [("温度\\", "f4")]),
    "many fields": np.ones(2, [(f"field number {index}", "u1") for index in range(2500)]),
}


def saved(array: np.ndarray, version=None) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # NumPy announces versions 2 and 3.
        np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("pipe", [False, True])
def test_what_numpy_saves_needs_no_stored_header(name, pipe):
    data = saved(ARRAYS[name])
    ((array, values),) = take_apart(data, pipe=pipe)[1]
    assert array.spec.dtype == ARRAYS[name].dtype
    assert np.array_equal(values, ARRAYS[name])
    if name != "records":  # Copying leaves the gaps between aligned fields undefined.
        assert rebuilt(data, pipe=pipe) == data


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_other_headers_and_further_arrays_return(version):
    data = saved(ARRAYS["grid"], version) + saved(ARRAYS["fortran"]) + saved(ARRAYS["text"], version) + b"more"
    assert sum(not isinstance(part, bytes) for part in take_apart(data)[1]) == 3
    assert rebuilt(data) == data


def test_a_header_from_python_2():
    data = saved(np.arange(3.0)).replace(b"(3,), } ", b"(3L,), }")
    assert rebuilt(data) == data


@pytest.mark.parametrize("to_pipe", [False, True])
def test_an_array_of_unknown_length_gets_its_length(to_pipe):
    values = field(12, 3)
    array = DecodedArray(ArraySpec(values.dtype, (None, 3)), iter([((slice(0, 12), slice(0, 3)), values)]))
    assert restored(Format.NPY, iter([array]), to_pipe=to_pipe) == saved(values)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(np.array([{}, 1])), "never unpickles"),
        (saved(ARRAYS["grid"])[:-1], "cut short"),
        (saved(np.zeros(3)).replace(b"(3,), }" + b" " * 15, b"(" + b"9" * 16 + b",), }"), "cut short"),
        (saved(np.zeros(3)).replace(b"(3,), } ", b"(-3,), }"), "damaged"),
        (saved(np.zeros(3)).replace(b"}", b"("), "damaged"),
    ],
)
def test_bad_npy_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        take_apart(data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    stream = io.BytesIO()
    save(stream, grid=ARRAYS["fortran"], objects=np.array([{}, 1]), none=ARRAYS["empty"][:, 0].astype("U1"))
    assert list(arrays_of(stream.getvalue())) == ["grid", "none"]
    assert rebuilt(stream.getvalue(), pipe=True, to_pipe=True) == stream.getvalue()
    with np.load(io.BytesIO(rebuilt(stream.getvalue(), lambda _, values: values[::-1]))) as result:
        assert np.array_equal(result["grid"], ARRAYS["fortran"][::-1])


def zipped(name: str, method: int) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(name, saved(ARRAYS["grid"]))
    return stream.getvalue()


def test_other_zips():
    with pytest.raises(InputError, match="a zip archive"):
        take_apart(zipped("word/document.xml", zipfile.ZIP_STORED))
    with pytest.raises(StoreExactly):
        take_apart(zipped("a.npy", zipfile.ZIP_BZIP2))
    damaged = bytearray(zipped("a.npy", zipfile.ZIP_STORED))
    damaged[9000] ^= 1
    with pytest.raises(InputError, match="CRC"):
        take_apart(bytes(damaged))


def test_safetensors():
    types = {"half": "f2", "brain": ml_dtypes.bfloat16, "single": "f4", "ids": "i8", "mask": "?"}
    tensors = {name: field(20, 50).astype(dtype) for name, dtype in types.items()} | {"step": np.array(3.0)}
    data = safetensors.numpy.save(tensors, {"format": "pt"})
    found = {part[0].spec.name: part[1] for part in take_apart(data, pipe=True)[1] if not isinstance(part, bytes)}
    assert found.keys() == {"half", "brain", "single", "ids"}
    assert all(values.dtype == types[name] and np.array_equal(values, tensors[name]) for name, values in found.items())
    assert rebuilt(data) == data
    assert len(rebuilt(data, off_by(0.1))) == len(data)
    with pytest.raises(InputError, match="damaged safetensors"):
        take_apart(data[:-1])


@pytest.mark.parametrize(("name", "dtype"), [("f32", "<f4"), ("s16be", ">i2"), ("uint8", "u1"), ("c64", "<c8")])
@pytest.mark.parametrize("pipe", [False, True])
def test_raw(name, dtype, pipe):
    values = np.abs(field(500, 4) * 20).astype(dtype)
    for layout in (RawLayout(name, channels=4), RawLayout(name, shape=(500, 4))):
        assert np.array_equal(take_apart(values.tobytes(), raw=layout, pipe=pipe)[1][0][1], values)
        assert rebuilt(values.tobytes(), raw=layout, pipe=pipe) == values.tobytes()


def test_raw_24_bit_with_a_broken_last_row():
    data = b"\x80\0\0\x7f\xff\xff\1"
    assert take_apart(data, raw=RawLayout("i24be"), pipe=True)[1][0][1].tolist() == [-(2**23), 2**23 - 1]
    assert rebuilt(data, raw=RawLayout("i24be"), pipe=True) == data


@pytest.mark.parametrize(
    ("layout", "pipe", "error"),
    [
        (RawLayout("f32", channels=4), False, InputError),
        (RawLayout("f32", shape=(2, 2)), False, InputError),
        (RawLayout("f32", shape=(2, 2)), True, InputError),
        (RawLayout("f32", shape=(7,)), True, InputError),
        (RawLayout("f24"), False, ArgumentError),
        (RawLayout("f32", channels=0), False, ArgumentError),
        (RawLayout("f32", channels=2, shape=(3, 2)), False, ArgumentError),
    ],
)
def test_a_raw_layout_that_does_not_fit(layout, pipe, error):
    with pytest.raises(error):
        take_apart(bytes(24), raw=layout, pipe=pipe)
