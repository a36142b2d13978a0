"""The network, its rANS tables and the shipped weights."""
