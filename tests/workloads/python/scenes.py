"""Spends a little CPU time in each of many kinds of Python stack. The arguments name the scenes, or all run."""

import asyncio
import ctypes
import gc
import os
import sys
import threading
import time

SECONDS = 0.04


def spin(seconds=SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))  # Line: spin


class Outer:
    class Inner:
        def __init__(self, seconds):
            Outer.wrapped(seconds)  # Line: method

    @staticmethod
    def wrapped(seconds):
        spin(seconds)


def scene_method():
    # The call is repeated until the interpreter specializes it.
    for seconds in [0] * 100 + [SECONDS]:
        Outer.Inner(seconds)  # Line: caller


def inner_generator():
    spin()
    yield 1


def outer_generator():
    yield from inner_generator()


def scene_generator():
    list(outer_generator())


async def inner_coroutine():
    await asyncio.sleep(0)
    spin()


async def outer_coroutine():
    await inner_coroutine()


def scene_coroutine():
    asyncio.run(outer_coroutine())


def sort_key(item):
    spin()
    return item


def compare(left, right):
    sorted([1], key=sort_key)
    return 0


def scene_callback():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def brief(item):
    return item


def brief_generator():
    yield from range(100)


def scene_entries():
    """Spends much of its time entering and leaving the interpreter loop, where frames are only partly linked."""
    end = time.thread_time() + 5 * SECONDS
    while time.thread_time() < end:
        sorted(brief_generator(), key=brief)


def on_c_thread(argument):
    spin()


def scene_c_thread():
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(on_c_thread)
    libc.pthread_create(ctypes.byref(thread), None, start, None)
    libc.pthread_join(thread, None)


def scene_names():
    source = "def café(): 函数()\ndef 函数(): 𠀀()\ndef 𠀀(): spin()\ncafé()"
    exec(compile(source, "naïve.py", "exec"), {"spin": spin})


def descend(depth):
    return descend(depth - 1) if depth else spin()


def scene_deep():
    descend(990)


def scene_too_deep():
    sys.setrecursionlimit(5000)
    sink(2500)


def sink(depth):
    return sink(depth - 1) if depth else spin()


def in_child():
    spin()
    # The recorder reads the names while the child is alive.
    time.sleep(0.3)


def scene_fork():
    if os.fork() == 0:
        in_child()
        os._exit(0)


def hold_gil():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        sum(range(300000))


def want_gil(holder):
    while holder.is_alive():
        time.sleep(0.001)


def scene_gil():
    holder = threading.Thread(target=hold_gil)
    holder.start()
    want_gil(holder)


def scene_collection():
    cycles = [[] for _ in range(100000)]
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        gc.collect()
    return cycles


class SlowToFinalize:
    def __del__(self):
        thread = threading.Thread(target=beside_finalizer)
        thread.start()
        thread.join()


def beside_finalizer():
    spin()


def scene_finalizer():
    garbage = SlowToFinalize()
    garbage.cycle = garbage
    del garbage
    gc.collect()


def call_even(function):
    function()


def call_odd(function):
    function()


def scene_reuse():
    """Frees each function at once, so that the next one gets its addresses. Its caller tells which one it was."""
    end = time.thread_time() + 5 * SECONDS
    while time.thread_time() < end:
        for name, call in ("made_0", call_even), ("made_1", call_odd):
            scope = {"spin": spin}
            exec(f"def {name}(): spin(0.0002)", scope)
            call(scope.pop(name))
            gc.collect(0)


def scene_interpreter():
    source = "import time\ndef in_interpreter():\n end = time.thread_time() + 0.04\n"
    source += " while time.thread_time() < end: sum(range(2000))\n time.sleep(0.2)\nin_interpreter()"
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreter = interpreters.create()
    interpreters.run_string(interpreter, source)
    interpreters.destroy(interpreter)


def stay_blocked():
    threading.Event().wait()


def scene_serve():
    """Runs until it is killed, with one thread that never wakes."""
    threading.Thread(target=stay_blocked, daemon=True).start()
    scene_method()
    print("ready", flush=True)
    while True:
        allocate()


def allocate():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    for _ in range(5):
        libc.free(ctypes.c_void_p(libc.malloc(1 << 20)))
    spin(0.005)


def main():
    everything = """fork method generator coroutine callback entries c_thread names deep too_deep gil collection
                    finalizer reuse interpreter"""
    for name in sys.argv[1:] or everything.split():
        globals()["scene_" + name]()
    time.sleep(0.2)


main()
