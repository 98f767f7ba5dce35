"""Contenders take turns, so that all meet the same state of the machine."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")


def median_s(call: Callable[[], object], least_s: float = 0.0, least_calls: int = 1) -> float:
    times: list[float] = []
    while len(times) < least_calls or sum(times) < least_s:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def best(timers: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, float]:
    """Each timer's least time."""
    times = [{key: timer() for key, timer in timers.items()} for _ in range(rounds)]
    return {key: min(one[key] for one in times) for key in timers}
