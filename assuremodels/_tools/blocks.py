"""Long arrays are worked on in blocks.

NumPy's temporary arrays then stay in the cache, and their memory is reused. For a million units
the system would otherwise hand out fresh pages at every step, which doubles the time.
"""

_ROWS = 8192


def blocks(count: int, size: int = _ROWS) -> list[slice]:
    """Slices that cover so many rows."""
    return [slice(start, start + size) for start in range(0, count, size)]
