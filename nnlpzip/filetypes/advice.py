"""What to do with a file that nnlpzip cannot take apart, by what its first bytes say that it is."""

import re

KEEP_EXACTLY = "To store it exactly as it is, add -r"
FOR_HEADERLESS = "For headerless samples give their layout, as in --raw f32 --channels 8"
FOR_CONTAINERS = "Unpack it, and compress the folder"
_FOR_COMPRESSED = "Decompress it first, or pipe it in: {} FILE | nnlpzip c -o OUT.nlz"
_FOR_IMAGES = "To compress its pixels, save them as .npy"
_FOR_TABLES = "To compress its numbers, save them as CSV, .npz or HDF5"
_TAR = rb".{257}ustar"
_KNOWN = (  # A signature, what it marks, and the advice.
    (_TAR, "a tar archive", FOR_CONTAINERS),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "an archive", FOR_CONTAINERS),
    # A bulletin's heading may come first. The eighth byte is the edition.
    (rb".{0,128}GRIB...[\x01\x02]", "a GRIB file", "Convert it to netCDF first: cdo -f nc4 copy FILE out.nc"),
    (rb".{0,128}BUFR...[\x02-\x04]", "a BUFR file", _FOR_TABLES),
    (rb"\x0e\x03\x13\x01", "an HDF4 file", "Convert it to HDF5 first: h4toh5 FILE"),
    (rb"MATLAB 5", "a MATLAB file from before version 7.3", "Save it again with -v7.3"),
    (rb"\x1f\x8b\x08", "compressed with gzip", _FOR_COMPRESSED.format("gzip -dc")),
    (rb"BZh[1-9]1AY&SY", "compressed with bzip2", _FOR_COMPRESSED.format("bzip2 -dc")),
    (rb"\xfd7zXZ\0", "compressed with xz", _FOR_COMPRESSED.format("xz -dc")),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _FOR_COMPRESSED.format("zstd -dc")),
    (rb"wvpk", "a WavPack file", "Decode it first: wvunpack FILE"),
    (rb"\x1a\x45\xdf\xa3|RIFF....AVI ", "a video or its sound", "To compress the sound: ffmpeg -i FILE out.wav"),
    (rb"II[*+]\0|MM\0[*+]", "a TIFF image", _FOR_IMAGES),
    (rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|GIF8[79]a", "an image", _FOR_IMAGES),
    (rb".{128}DICM", "a DICOM image", _FOR_IMAGES),
    (rb"PAR1|ARROW1", "a Parquet or Arrow table", _FOR_TABLES),
    (rb"SQLite format 3\0", "an SQLite database", _FOR_TABLES),
    (rb"%PDF-", "a PDF document", "It holds no samples"),
)


def is_tar(head: bytes) -> bool:
    return re.match(_TAR, head, re.DOTALL) is not None


def advice_on(head: bytes) -> tuple[str, str]:
    """Why it is refused, and what to do. Only a file of no known kind may be headerless samples."""
    for signature, what, advice in _KNOWN:
        if re.match(signature, head, re.DOTALL):
            return f"it is {what}, which nnlpzip does not read", advice
    return "not a format that nnlpzip knows", FOR_HEADERLESS
