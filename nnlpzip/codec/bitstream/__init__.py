"""All that defines what a frame's payload means. Released files depend on it, so it only grows.

It never imports the encoder.
"""
