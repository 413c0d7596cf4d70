"""pandas objects are read by position."""

import pandas as pd
import pytest

import varlib


def test_a_series_keeps_its_order():
    series = pd.Series([3.0, 1.0, 2.0]).sort_values()
    assert varlib.tensor(series).tolist() == varlib.Tensor(series).tolist() == [1, 2, 3]
    assert varlib.tensor([series[series > 1]] * 2).tolist() == [[2, 3]] * 2
    assert varlib.tensor([10, 11, 12])[series > 1].tolist() == [11, 12]


def test_a_frame_gives_its_rows_whatever_the_types_of_its_columns():
    frame = pd.DataFrame({0: [1.5, 2.5], 1: [True, False], 2: pd.array([7, 8], "Int64")})
    assert varlib.tensor(frame).tolist() == [[1.5, 1, 7], [2.5, 0, 8]]
    assert varlib.tensor(frame[:0]).shape == (0, 3)


def test_a_column_of_rows_is_a_matrix():
    assert varlib.tensor(pd.Series([[1, 2], [3, 4]], index=[1, 0])).tolist() == [[1, 2], [3, 4]]


def test_text_is_refused():
    with pytest.raises(TypeError, match="no dtype"):
        varlib.tensor(pd.Series(["1.5", "2"]))
