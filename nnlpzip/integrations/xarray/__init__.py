"""The backend with which xarray opens compressed netCDF and HDF5 files."""
