"""The long run: `make fuzz`. It exits with 1 if any program failed."""

import argparse
import collections
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from fuzz.cases import random_case
from fuzz.shrinking import shrink
from fuzz.workers import Worker

_REPORT_SECONDS = 30


class Campaign:
    def __init__(self, arguments):
        self.arguments, self.seed = arguments, arguments.seed
        self.lock, self.is_stopped = threading.Lock(), False
        self.counts, self.in_a_row, self.compilations = collections.Counter(), 0, 0
        self.started = self.reported = time.monotonic()

    def work(self):
        with Worker() as worker:
            while (seed := self._next_seed()) is not None:
                programs = self.arguments.bulk if seed % 2 else 1
                with self.lock:  # generating silences warnings, which is not safe for threads
                    case = random_case(seed, programs)
                outcome = worker.compare(case)
                self._record(outcome, programs)
                if outcome.failed:
                    case, outcome = shrink(case, outcome, worker.compare)
                    print(f"\nseed {seed}: {outcome.status}\n{outcome.detail}\n{case}\n", flush=True)

    def _next_seed(self):
        with self.lock:
            if self.is_stopped or self.counts["agreed"] + self.counts["failed"] >= self.arguments.count:
                return None
            self.seed += 1
            return self.seed - 1

    def _record(self, outcome, programs):
        with self.lock:
            self.compilations += 1
            self.counts["failed" if outcome.failed else outcome.status] += 1 if outcome.failed else programs
            self.in_a_row = 0 if outcome.failed else self.in_a_row + programs * (outcome.status == "agreed")
            if time.monotonic() > self.reported + _REPORT_SECONDS:
                self.report()

    def report(self):
        self.reported, counts = time.monotonic(), self.counts
        print(
            f"{self.in_a_row} programs in a row have agreed. In {self.compilations} compilations and "
            f"{self.reported - self.started:.0f} s, {counts['agreed']} agreed, {counts['failed']} failed and "
            f"{counts['declined'] + counts['invalid']} were skipped. The next seed is {self.seed}.",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description="Compare eqsat with NumPy on random programs.")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100_000, help="how many programs to compare")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="how many processes to run")
    parser.add_argument("--bulk", type=int, default=16, help="how many short programs each odd seed compiles together")
    campaign = Campaign(arguments := parser.parse_args())
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"  # the workers fill the cores
    with ThreadPoolExecutor(arguments.workers) as threads:
        try:
            for job in [threads.submit(campaign.work) for _ in range(arguments.workers)]:
                job.result()
        finally:
            campaign.is_stopped = True
            campaign.report()
    return bool(campaign.counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
