"""Usage: threads.py LIBSPPERF SCENARIO DIRECTORY STALL_MS GAP_MS STALL_COUNT

Requests wait for the thread "ranker", which holds the GIL or the mutex of an SQLite connection. The arguments and the
output are those of `planted`.
"""
import ctypes
import os
import signal
import sqlite3
import sys
import threading
import time

# PyDLL keeps the GIL during a call, so that a marker is not itself a place to lose it.
spperf = ctypes.PyDLL(sys.argv[1])
scenario, directory = sys.argv[2:4]
stall_seconds, gap_seconds = int(sys.argv[4]) / 1000, int(sys.argv[5]) / 1000
stall_count = int(sys.argv[6])
finished = threading.Event()
database = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)


def for_a_stall(work):
    """Returns a function that calls `work` with the count for which it takes as long as a stall."""
    start = time.thread_time()
    work(100_000)
    count = int(100_000 * stall_seconds / (time.thread_time() - start))
    return lambda: work(count)


def rank_in_one_call(count):
    """The interpreter cannot take the GIL away during a call of a built-in function."""
    sum(range(count))


def rank_in_sqlite(count):
    """The query releases the GIL, but holds the connection's mutex."""
    database.execute("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT sum(i) FROM n",
                     (count,)).fetchall()


def rank_in_bytecode():
    """The interpreter hands the GIL over 5 ms after each time that a request asks for it."""
    end = time.thread_time() + stall_seconds
    while time.thread_time() < end:
        for number in range(1000):
            number *= number


def run_ranker(rank):
    spperf.spperf_thread_name(b"ranker")
    for _ in range(stall_count):
        time.sleep(gap_seconds)
        rank()
    time.sleep(gap_seconds)
    finished.set()


def run_handler():
    spperf.spperf_thread_name(b"handler")
    while not finished.is_set():
        spperf.spperf_begin(b"request")
        # Each sleep stands for I/O, and releases the GIL.
        for _ in range(4):
            time.sleep(0.0004)
        if scenario == "sqlite_connection":
            database.execute("SELECT ?", (1,)).fetchall()
        spperf.spperf_end()


work, handler_count = {
    "python_gil": (for_a_stall(rank_in_one_call), 1),
    "python_gil_convoy": (for_a_stall(rank_in_one_call), 3),
    "python_gil_bytecode": (rank_in_bytecode, 1),
    "sqlite_connection": (for_a_stall(rank_in_sqlite), 2),
}[scenario]
print("ready", flush=True)
while not os.path.exists(os.path.join(directory, "go")):
    time.sleep(0.005)
threads = [threading.Thread(target=run_handler) for _ in range(handler_count)]
threads.append(threading.Thread(target=run_ranker, args=(work,)))
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print("done", flush=True)
signal.pause()
