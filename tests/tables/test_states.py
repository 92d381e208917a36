import numpy as np
import pandas as pd
import pytest

from lookalike.errors import InvalidInputError
from lookalike.features.states import Bars, default_features, is_feature


def reference(frame, bars):
    """One entity's measures, by pandas."""
    price, volume = frame.price.where(frame.price > 0), frame.volume.where(frame.volume > 0)

    def mean(values, size, warm_up):
        means = values.rolling(size, min_periods=(size + 1) // 2).mean()
        return means.where(np.arange(len(values)) >= warm_up)

    change, volatility = (
        price / price.shift(bars) - 1,
        mean(np.log(price).diff() ** 2, bars, bars) ** 0.5,
    )
    peak = price.rolling(bars, min_periods=1).max().where(np.arange(len(price)) >= bars - 1)
    usual = mean(volume, 12 * bars, 12 * bars - 1)
    return pd.DataFrame(
        {
            f"return_{bars}": change,
            f"volatility_{bars}": volatility,
            f"drawdown_{bars}": price / peak - 1,
            f"liquidity_{bars}": np.log(mean(volume, bars, bars - 1) / usual),
            "forward_return": change.shift(-bars),
            "forward_volatility": volatility.shift(-bars),
            "forward_direction": (change > 0).where(change.notna()).shift(-bars),
        }
    ).astype(float)


@pytest.mark.parametrize("bars", [1, 2, 5, 21, 1000])
def test_each_entity_gets_what_pandas_gives_it_alone(bars):
    rng = np.random.default_rng(bars)
    age = np.concatenate([np.arange(size) for size in (300, 1, 4, 281)])
    price = np.exp(rng.normal(0, 0.02, len(age)).cumsum()).round(2)
    price[rng.integers(0, len(age), 9)] = [0, np.nan, -1] * 3
    volume = rng.integers(0, 5, len(age)).astype(float)
    frame = pd.DataFrame({"price": price, "volume": volume})
    expected = pd.concat(reference(own, bars) for _, own in frame.groupby((age == 0).cumsum()))
    made = Bars(price, volume, age)
    for name in expected:
        got = made.feature(name) if is_feature(name) else made.target(name, bars)
        np.testing.assert_allclose(got, expected[name], atol=1e-8, err_msg=name)


def test_a_bad_tick_leaves_no_trace_once_out_of_view():
    price = np.exp(np.random.default_rng(0).normal(0, 1e-6, 100).cumsum())
    spiked = np.where(np.arange(100) == 10, 1e9, price)
    clean, dirty = (Bars(p, None, np.arange(100)).feature("volatility_21") for p in (price, spiked))
    np.testing.assert_array_equal(clean[32:], dirty[32:])


def test_liquidity_needs_volume():
    assert set(default_features(True)) - set(default_features(False)) == {"liquidity_21"}
    with pytest.raises(InvalidInputError, match="needs volumes"):
        Bars(np.ones(3), None, np.arange(3)).feature("liquidity_21")
