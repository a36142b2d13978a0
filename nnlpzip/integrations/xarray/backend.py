"""The entry point. xarray imports it whenever it opens any file, so all else is imported when it is needed."""

import inspect
import os
from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint


class NnlpzipBackend(BackendEntrypoint):
    """Takes the decoding options of `xarray.open_dataset`, and these:

    Args:
        group: The path of a group in the file.
        member: In an archive, a file, a folder or a pattern, or a list of them. None: every netCDF and HDF5 file.
        concat_dim: The dimension, old or new, along which several members are joined. None: tell from the files.
        threads: For each read. None or 0 for all cores.
        correction: As for `nnlpzip.open`. By default a correction file is used if it is there.
    """

    description = "Open netCDF and HDF5 files that nnlpzip has compressed (.nlz), lazily"
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return isinstance(filename_or_obj, str | os.PathLike) and os.fsdecode(filename_or_obj).lower().endswith(".nlz")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        concat_characters: Any = True,
        decode_coords: Any = True,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        member: str | Iterable[str] | None = None,
        concat_dim: str | None = None,
        threads: int | None = None,
        correction: bool | str | os.PathLike[str] | None = None,
    ) -> xr.Dataset:
        from nnlpzip.integrations.xarray.opening import Opener

        opener = Opener(
            filename_or_obj,
            member,
            threads,
            correction,
            drop_variables=drop_variables,
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
        )
        return opener.dataset(group, concat_dim)

    # xarray finds these itself only for an entry point, not when it is given the class.
    open_dataset_parameters = tuple(inspect.signature(open_dataset).parameters)[1:]

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        member: str | Iterable[str] | None = None,
        threads: int | None = None,
        correction: bool | str | os.PathLike[str] | None = None,
        **decoders: Any,
    ) -> dict[str, xr.Dataset]:
        from nnlpzip.integrations.xarray.opening import Opener

        return Opener(filename_or_obj, member, threads, correction, **decoders).groups(group)

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        return xr.DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **options))
