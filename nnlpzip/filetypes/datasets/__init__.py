"""netCDF and HDF5."""
