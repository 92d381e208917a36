"""A generated panel whose structure is known, for trying peers with no data."""

import numpy as np
import polars as pl

from lookalike.arrays import Floats, Mask
from lookalike.errors import InvalidInputError

SPEC = {
    "features": ["size", "value", "profitability", "leverage"],
    "returns": "return",
    "returns_timing": "trailing",
}
LABEL = "The data is synthetic: it was generated so that peers work, and shows nothing of markets."

_SECTORS = ("energy", "finance", "health", "industry", "retail", "technology")
_PERSISTENCE = 0.997  # of a characteristic, from month to month
_MAX_ROWS = 10_000_000


def synthetic_panel(entities: int = 300, months: int = 240, seed: int = 0) -> pl.DataFrame:
    """Monthly stocks that list, pause and delist, with 2% of their characteristics missing.

    Value and profitability raise a stock's mean; leverage and smallness raise its volatility.
    `true_mean` and `true_volatility` are those of the next month's return.
    """
    if not (entities >= 1 and 1 <= months <= 3000 and entities * months <= _MAX_ROWS):
        raise InvalidInputError(
            f"A synthetic panel has 1 to 3,000 months and 1 to {_MAX_ROWS:,} rows; change "
            "`entities` or `months`."
        )
    random = np.random.default_rng(seed)
    traits, sectors = _traits(random, months + 1, entities), np.arange(entities) % len(_SECTORS)
    returns, mean, volatility = _returns(random, traits, sectors)
    shown = np.where(random.random(traits.shape) < 0.02, np.nan, traits)
    month, entity = np.nonzero(_listed(random, months, entities))
    ends = (np.datetime64("2000-02") + np.arange(months)).astype("datetime64[D]") - 1
    columns = {
        "time": ends[month],
        "entity": pl.Series([f"SYN{number:04}" for number in range(entities)])[entity],
        "sector": pl.Series(_SECTORS)[sectors[entity]],
        **dict(zip(SPEC["features"], shown[:, month + 1, entity], strict=True)),
        "return": returns[month, entity],
        "true_mean": mean[month + 1, entity],
        "true_volatility": volatility[month + 1, entity],
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _traits(random: np.random.Generator, months: int, entities: int) -> Floats:
    """(4, months, entities): slow, standard normal characteristics."""
    traits = random.standard_normal((4, months, entities))
    for month in range(1, months):
        traits[:, month] *= np.sqrt(1 - _PERSISTENCE**2)
        traits[:, month] += _PERSISTENCE * traits[:, month - 1]
    return traits


def _returns(
    random: np.random.Generator, traits: Floats, sectors: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """The return that follows each month's characteristics, and its true mean and volatility."""
    size, value, profitability, leverage = traits
    mean = 0.008 + 0.006 * value + 0.006 * profitability
    loadings = np.array([0.04 + 0.012 * leverage, -0.015 * size, 0.015 * value])
    specific, of_sector = 0.06 * np.exp(0.2 * leverage - 0.25 * size), 0.02
    returns = mean + (loadings * random.standard_normal((3, len(size), 1))).sum(axis=0)
    returns += of_sector * random.standard_normal((len(size), len(_SECTORS)))[:, sectors]
    returns += specific * random.standard_normal(size.shape)
    volatility = np.sqrt(np.square(loadings).sum(axis=0) + of_sector**2 + specific**2)
    return np.maximum(returns, -0.95), mean, volatility


def _listed(random: np.random.Generator, months: int, entities: int) -> Mask:
    """(months, entities): a quarter list late, a quarter leave early, and a few months lapse."""
    late, early = random.random((2, entities)) < 0.25
    first = late * random.integers(months, size=entities)
    last = np.where(early, random.integers(first, months), months)
    month = np.arange(months)[:, None]
    listed: Mask = (first <= month) & (month <= last) & (random.random((months, entities)) > 0.002)
    return listed
