import pytest

from benchmarks import track


@pytest.mark.parametrize(
    ("runs", "status"),
    [((10, 10, 8.5), 0), ((10, 10, 8, 8), 1), ((10, 10, 5, 10), 0), ((17, 10, 10), 0)],
    ids=["a little slower", "a quarter slower", "a disturbed comparison", "a disturbed baseline"],
)
def test_only_a_lasting_slowdown_of_more_than_a_fifth_fails(tmp_path, monkeypatch, runs, status):
    ratios = iter(runs)
    monkeypatch.setattr(track, "measure", lambda *_: {"kernel": next(ratios)})
    assert track.main("save", tmp_path / "run.json") == 0
    assert track.main("compare", tmp_path / "run.json") == status
