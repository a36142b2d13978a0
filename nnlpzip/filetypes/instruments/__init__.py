"""Files that are headers around runs of samples: FITS, NIfTI, EDF and BDF, and SigMF."""
