"""Prints line tables, and the line that the interpreter itself gives each instruction (0 for none)."""

import argparse
import dis


def lines_of(code):
    if hasattr(code, "co_lines"):
        return [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, lines = dict(dis.findlinestarts(code)), []
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts.get(offset) or lines[-1])
    return lines


def show(code):
    table = code.co_linetable if hasattr(code, "co_linetable") else code.co_lnotab
    print(f"x{table.hex()}", code.co_firstlineno, *lines_of(code))
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            show(constant)


with open(argparse.__file__, encoding="utf-8") as file:
    show(compile(file.read(), "argparse.py", "exec"))
show(compile("def far(items):\n    for item in items:" + "\n" * 5000 + "        print(item)", "far.py", "exec"))
