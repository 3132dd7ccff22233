"""The curves of `runwatch metrics` for work that was retried."""

from runwatch import Series
from runwatch.cli.views import charts
from runwatch.v1 import output_service_pb2 as pb


def drawn(*points):
    """Each point is an attempt, a step and a value."""
    series = pb.Series(name="loss", total_points=len(points))
    for attempt, step, value in points:
        series.points.add(attempt=attempt, step=step, value=value)
    return list(charts.chart(Series(series), 40))


def rows_with_dots(lines):
    return [row for row, line in enumerate(lines[1:9]) if line.plain[13:].strip()]


def test_each_attempt_has_a_line_and_the_last_value_is_the_one_written_last():
    lines = drawn((1, 0, 5.269), (1, 4999, 5.269), (2, 2000, 0.3391), (2, 3999, 0.3391))
    assert lines[0].plain.startswith("loss  0.3391 at step 3,999;")
    assert rows_with_dots(lines) == [0, 7]
    assert [line.plain for line in lines[-2:]] == [
        "  attempt 1  5.269 at step 4,999; from step 0",
        "  attempt 2  0.3391 at step 3,999; from step 2,000",
    ]
    for curve, legend, colour in (lines[1], lines[-2], "magenta"), (lines[8], lines[-1], "cyan"):
        assert {span.style for span in (*curve.spans[1:], *legend.spans)} == {colour}


def test_no_line_joins_attempts_whose_steps_go_on_or_steps_that_go_back_a_little():
    assert rows_with_dots(drawn((1, 0, 9), (1, 2, 9), (2, 3, 1), (2, 5, 1))) == [0, 7]
    assert rows_with_dots(drawn((1, 0, 9), (1, 5000, 9), (1, 4999, 1))) == [0, 7]
    assert rows_with_dots(drawn((1, 0, 9), (1, 5, 1))) == list(range(8))


def test_the_legend_has_only_the_latest_attempts():
    lines = drawn(*((attempt, attempt, attempt) for attempt in range(1, 101)))
    assert [line.plain.split()[1] for line in lines[10:]] == ["96", "97", "98", "99", "100"]
