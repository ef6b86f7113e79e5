from benchmarks.track import regressions


def test_only_a_slowdown_of_more_than_a_fifth_is_a_regression():
    assert regressions({"a": 10, "b": 10, "c": 10, "gone": 1}, {"a": 8, "b": 8.5, "c": 30, "new": 1}) == {"a": 1.25}
