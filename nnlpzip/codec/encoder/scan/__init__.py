"""The encoder's side of the scan: its order, stencil and taps, and the fit of its network."""
