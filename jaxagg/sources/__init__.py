"""Where the rows of a problem live, and what a method may ask of them.

`Rows` reads a matrix, which is either one device array or tiles of host memory. `Summarised` is
what one pass keeps of a stream. A method sees either only as a `Source`.
"""
