"""NN-LP-LDPC as published."""
