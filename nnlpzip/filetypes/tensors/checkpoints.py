"""Knows the files of `torch.save` by their first bytes and the names in them. Nothing is unpickled."""

import zipfile
from pathlib import Path

from nnlpzip.errors import InputError

# Before version 1.6, torch wrote no zip, and began with this number in a pickle of any protocol.
_OLD_MAGIC = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_OLD_HEAD_BYTES = 32
_ADVICE = (
    "it is a PyTorch checkpoint, which is a pickle, and nnlpzip unpickles nothing. Save it as safetensors, and "
    'compress that: safetensors.torch.save_model(model, "model.safetensors"), or save_file for a dict of tensors'
)


def refuse_old_checkpoint(head: bytes) -> None:
    if head.startswith(b"\x80") and _OLD_MAGIC in head[:_OLD_HEAD_BYTES]:
        raise InputError(_ADVICE)


def refuse_zipped_checkpoint(archive: zipfile.ZipFile) -> None:
    if any(name.partition("/")[2] == "data.pkl" for name in archive.namelist()):
        raise InputError(_ADVICE)


def refuse_checkpoint(path: Path) -> None:
    with path.open("rb") as stream:
        refuse_old_checkpoint(stream.read(_OLD_HEAD_BYTES))
        try:
            with zipfile.ZipFile(stream) as archive:
                refuse_zipped_checkpoint(archive)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            pass
