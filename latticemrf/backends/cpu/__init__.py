"""Compiling, threads and vector types. Only this folder uses private parts of Numba.

`lanes` gives Numba a type of 16 floats, so a step reads like scalar code and is always
vectorised. `vectors` holds what it shares with similar types. Steps release the GIL, and `threads`
runs them over bands of rows that are short enough for Ctrl-C to be answered.

`caching` names each cache file after the source, the processor and the signature, so any edit or
upgrade compiles afresh. Each use of a private part has a slower way to fall back on.
"""
