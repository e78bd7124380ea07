import pytest

from calc import mean, plus


def test_plus() -> None:
    assert plus(1, 2) == 3
    assert plus(7, 0) == 7


def test_mean() -> None:
    values = [1.0, 2.0, 6.0]
    assert abs(mean(values) - 3) < 0.001


class TestErrors:
    def test_empty(self) -> None:
        with pytest.raises(ValueError):
            mean([])
