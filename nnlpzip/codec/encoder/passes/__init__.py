"""The encoder's parts of the pass loop: fitted predictors, live vectors and the RMD search."""
