"""Reads the clock for ever below 30 Python frames, and adds up the time for which it was interrupted.

Ten times a second it prints the nanoseconds taken from it and the nanoseconds that it has run, both since its start.
"""

import time

# A shorter gap between two readings of the clock is the loop's own time. A longer one is due to another task or the
# hypervisor, and is left out of the total too. A profiler that stops the process must fit between the two.
SHORTEST_GAP_NS = 1_500
LONGEST_GAP_NS = 10_000_000
REPORT_INTERVAL_NS = 100_000_000


def count_interruptions():
    taken_ns = total_ns = 0
    while True:
        last_ns = time.perf_counter_ns()
        end_ns = last_ns + REPORT_INTERVAL_NS
        while last_ns < end_ns:
            gap_ns = time.perf_counter_ns() - last_ns
            last_ns += gap_ns
            if gap_ns < LONGEST_GAP_NS:
                total_ns += gap_ns
                if gap_ns > SHORTEST_GAP_NS:
                    taken_ns += gap_ns
        print(taken_ns, total_ns, flush=True)


def descend(depth):
    return descend(depth - 1) if depth else count_interruptions()


print("ready", flush=True)
descend(27)
