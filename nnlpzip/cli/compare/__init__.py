"""`nnlpzip compare`: measures and draws what compression did."""
