"""One file to arrays and exact bytes, and back. `base` states the contract, and `registry` lists the types."""
