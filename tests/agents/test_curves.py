import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from mjxctrl.agents.storage import curves, metrics


def line(*points):
    return [{"steps": x, "seconds": 2 * x, "return": y} for x, y in points]


def test_the_mean_weighs_tasks_alike_and_the_interval_spans_the_seeds():
    easy = [line((0, 0), (10, 600)), line((0, 0), (10, 800))]
    band = curves.band([easy, [line((0, 100), (20, 300))]], "seconds")
    assert (band.x[0], band.x[-1]) == (0, 40)
    assert (band.mean[0], band.low[-1], band.mean[-1], band.high[-1]) == (50, 450, 500, 550)
    np.testing.assert_array_equal(*curves.band([easy[:1]], "steps")[2:])


@pytest.mark.parametrize(
    "text",
    [
        "steps,seconds,return\n0,1.5,2\n",
        "\ufeffSteps,Seconds,Return\r\n\r\n0,1.5,2\r\n,,\r\n  \r\n",
        "\nreturn, steps, seconds\n2, 0, 1.5",
    ],
)
def test_metrics_as_a_spreadsheet_saves_them(text, tmp_path):
    (tmp_path / "metrics.csv").write_bytes(text.encode())
    assert metrics.read(tmp_path) == [{"steps": 0, "seconds": 1.5, "return": 2}]


@pytest.mark.parametrize(
    "text",
    ["", "steps,seconds,return\n", "steps,seconds,return\n0,1", "steps,seconds,return\nnan,1,2"],
)
def test_damaged_metrics(text, tmp_path):
    (tmp_path / "metrics.csv").write_text(text)
    with pytest.raises(ValueError, match="is damaged"):
        metrics.read(tmp_path)


@hypothesis.given(st.permutations(range(5)))
def test_metrics_in_any_order(tmp_path_factory, order):
    folder, rows = tmp_path_factory.mktemp("run"), line(*((10**i, -i) for i in range(5)))
    metrics.write(folder, [rows[i] for i in order])
    assert metrics.read(folder) == rows
