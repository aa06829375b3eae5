"""Runs a command, and prints its seconds and its peak memory in MiB.

This is a small process of its own because Linux starts a child's peak at its parent's size.
"""

import os
import sys
import time

if __name__ == "__main__":
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
    print(time.perf_counter() - start, usage.ru_maxrss / 1024)
    sys.exit(os.waitstatus_to_exitcode(status))
