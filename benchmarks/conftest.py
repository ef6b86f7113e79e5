"""Each benchmark times a baseline in the same run, since ratios carry over between machines and seconds do not."""

import time

import pytest
from threadpoolctl import threadpool_limits

_ratios = {}


@pytest.fixture(scope="session")
def timed(pytestconfig):
    """False when the suite only checks that it runs; benchmarks then shrink their inputs."""
    return not pytestconfig.getoption("benchmark_disable")


@pytest.fixture
def race(benchmark, request):
    """race(ours, baseline) alternates the two on one core and records how many times faster ours is.

    `work` is how many times more ours does in a call than the baseline.
    """

    def run(ours, baseline, *, rounds=15, work=1.0, threads=1):
        seconds = []

        def time_baseline():
            started = time.perf_counter()
            baseline()
            seconds.append(time.perf_counter() - started)

        with threadpool_limits(threads):
            result = benchmark.pedantic(ours, setup=time_baseline, rounds=rounds, warmup_rounds=int(rounds > 1))
        if not benchmark.disabled:
            best = benchmark.stats.stats.min
            benchmark.extra_info.update(baseline_s=min(seconds), speedup=work * min(seconds) / best)
            _ratios[request.node.name] = best, min(seconds) * work
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    if _ratios:
        terminalreporter.section("speed against each baseline")
    for name, (ours, baseline) in _ratios.items():
        terminalreporter.line(f"{name:<58}{baseline / ours:8.2f}x  ({ours:.3g} s against {baseline:.3g} s)")
