"""All that touches numba's or LLVM's internals: the decorators, the vector type and the cache of compiled code."""
