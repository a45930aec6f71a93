from types import SimpleNamespace

import pytest

from sarcasm_pipeline.core import progress


@pytest.fixture
def lines_of(monkeypatch):
    """The lines that a log gets for steps, each of so many seconds and so much work, by a clock that only they move."""
    clock, lines = SimpleNamespace(now=0, monotonic=lambda: clock.now), []
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "note", lines.append)
    monkeypatch.setattr(progress.Console, "is_terminal", False)

    def run(steps, total, unit, **options):
        lines.clear()
        with progress.progress("Work", total, unit, **options) as advance:
            for seconds, count in steps:
                clock.now += seconds
                advance(count)
        return [line.removeprefix("Work  ") for line in lines]

    return run


def test_slow_work_is_given_in_seconds_each(lines_of):
    assert lines_of([(50, 1), (50, 1)], 20, "runs")[-1] == "2/20  50.0 s each  0:15:00 left"


def test_work_without_a_total_has_no_time_left(lines_of):
    assert lines_of([(20, 30_000)], None, "posts") == ["30,000  1,500.0 posts/s"]
    assert lines_of([(40, 1), (0, 99), (40, 1)], None, "posts") == ["1", "101  2.5 posts/s"]


def test_the_first_step_is_left_out_of_the_rate(lines_of):
    loading, working = lines_of([(200, 8), (16, 32)], 60_040, "texts")
    assert loading == "8/60,040  ? left"
    assert working == "40/60,040  2.0 texts/s  8:20:00 left"


def test_work_that_ends_with_its_first_step_has_nothing_left(lines_of):
    assert lines_of([(2, 8)], 8, "texts") == ["8/8  4.0 texts/s  0:00:00 left"]


def test_the_forecast_comes_once_and_not_from_steps_that_end_together(lines_of):
    told = []
    lines_of([(200, 10), (0, 10), (10, 10), (10, 500)], 1030, "texts", forecast=told.append)
    assert told == [500]


def test_before_any_work_is_done_the_time_left_is_unknown(lines_of):
    pace = progress._Pace(20, "runs")
    for _ in range(2):
        pace.add(0)
        progress.time.now += 5
    assert str(pace) == "0/20  0.0 runs/s  ? left"
