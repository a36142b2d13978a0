"""The scan: codes a plane cell by cell, in wavefronts, with a network that is fitted to it."""
