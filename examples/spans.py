#!/usr/bin/env python3
"""Shows how to mark spans in Python, by calling libspperf through ctypes.

    sudo spperf record -- python3 examples/spans.py build/libspperf.so

Without the path of the library, the script uses the installed libspperf.
"""

import contextlib
import ctypes
import json
import sys
from collections.abc import Iterator

spperf = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libspperf.so.1")
spperf.spperf_begin_tag.argtypes = [ctypes.c_char_p, ctypes.c_char_p]
spperf.spperf_counter.argtypes = [ctypes.c_char_p, ctypes.c_double]


@contextlib.contextmanager
def span(name: str, tag: str = "") -> Iterator[None]:
    """Records a span around a `with` block or, when used as a decorator, around each call of the function."""
    if not spperf.spperf_active():
        yield
        return
    spperf.spperf_begin_tag(name.encode(), tag.encode())
    try:
        yield
    finally:
        spperf.spperf_end()


@span("encode")
def encode(count: int) -> str:
    return json.dumps(list(range(count)))


def main() -> None:
    for number in range(1, 4):
        with span("job", f"job {number}"):
            encode(50_000 * number)
        spperf.spperf_counter(b"jobs done", number)


if __name__ == "__main__":
    main()
