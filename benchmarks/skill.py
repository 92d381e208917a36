"""The default forecast beside HAR, GJR-GARCH and the historical mean: `python -m benchmarks.skill`.

It runs on the series that arch and skfolio ship, and on any price files given. The rivals are
computed here with NumPy, pandas and arch, and share no code with Lookalike.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import nasdaq, sp500, wti
from scipy.signal import lfilter
from skfolio.datasets import load_factors_dataset, load_sp500_dataset

from lookalike import Model

LEVELS = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99]
DEVELOPMENT = {"AAPL", "BAC", "CVX", "HD", "JPM"}  # the method's constants were chosen on these
MONTH, YEAR = 21, 252  # bars; every forecaster's rows begin after the first month
LONGEST = 25_000  # bars


def shipped():
    yield "S&P 500", sp500.load()
    yield "Nasdaq", nasdaq.load()
    yield "WTI", wti.load().set_axis(["Close"], axis=1)
    for prices in (load_sp500_dataset(), load_factors_dataset()):
        for name in prices.columns.difference(DEVELOPMENT):
            yield name, prices[name].to_frame("Close")


def read(path):
    """A file whose first column is the time, with `Close`, and perhaps `Ticker`, `High`, `Low`."""
    bars = pd.read_csv(path, sep=None, engine="python", index_col=0, parse_dates=True)
    return bars.groupby("Ticker") if "Ticker" in bars else [(path.stem, bars)]


def without_splits(close):
    """A move by a factor of 2.5 or more is put down to a split, for every forecaster alike."""
    moves = np.log(close).diff().fillna(0)
    return np.exp(moves.where(moves.abs() < np.log(2.5), 0).cumsum())


def outcomes(close, horizon):
    moves = np.log(close).diff()
    table = {f"past_{n}": np.sqrt(moves.pow(2).rolling(n).mean()) for n in (1, 5, 21)}
    table["move"], table["return"] = moves, close.shift(-horizon) / close - 1
    table["volatility"] = np.sqrt(moves.pow(2).rolling(horizon).mean()).shift(-horizon)
    return pd.DataFrame(table).iloc[MONTH:-horizon]


def garch_volatility(moves, fitted_on, horizon):
    """GJR-GARCH(1, 1), fitted on the first moves: each bar's forecast over the horizon."""
    size = moves[:fitted_on].std()
    moves = moves / size
    model = arch_model(moves[:fitted_on], mean="Zero", o=1, rescale=False)
    omega, alpha, gamma, beta = model.fit(disp="off", show_warning=False).params
    news = omega + np.where(moves < 0, alpha + gamma, alpha) * moves**2
    ahead = [lfilter([1], [1, -beta], news, zi=[beta])[0]]
    while len(ahead) < horizon:
        ahead.append(omega + (alpha + gamma / 2 + beta) * ahead[-1])
    return size * np.sqrt(np.mean(ahead, axis=0).clip(1e-4))


def rivals(table, horizon):
    """Refitted whenever the rows have grown by a tenth, on the labels that had ended by then."""
    returns, volatility = table["return"].to_numpy(), table["volatility"].to_numpy()
    past = np.column_stack([np.ones(len(table)), table[["past_1", "past_5", "past_21"]]])
    har, quantiles = np.full(len(table), np.nan), np.full((len(table), len(LEVELS)), np.nan)
    first = max(YEAR, 6 * horizon)
    while first < len(table):
        known, served = slice(first - horizon + 1), slice(first, first + first // 10 + 1)
        slopes = np.linalg.lstsq(past[known], volatility[known])[0]
        har[served] = np.maximum(past[served] @ slopes, 0.1 * volatility[known].mean())
        sigma = garch_volatility(table["move"].to_numpy(), first, horizon)
        quantiles[served] = np.outer(sigma[served], np.quantile((returns / sigma)[known], LEVELS))
        first = served.stop
    return har, quantiles, table["return"].expanding().mean().shift(horizon).to_numpy()


def pinball(quantiles, returns):
    errors = returns[:, None] - quantiles
    return np.maximum(errors * LEVELS, errors * (np.array(LEVELS) - 1)).mean()


def score(bars, horizon, ranges):
    bars = bars.dropna(subset="Close").tail(LONGEST).rename_axis("time")
    bars = bars.filter(["High", "Low"]).assign(Close=without_splits(bars["Close"]))
    table = outcomes(bars["Close"], horizon)
    scored = slice(YEAR + max(len(table) // 10, 500, 12 * horizon), None)
    har, quantiles, mean = (one[scored] for one in rivals(table, horizon))
    returns, volatility = (table[name].to_numpy()[scored] for name in ("return", "volatility"))
    # Every forecaster counts each row as a bar, and is scored on the same rows.
    states = {"price": "Close", "jumps": "keep"}
    states |= {"high": "High", "low": "Low"} if ranges and "High" in bars else {}
    of_returns, of_volatility = (
        Model(states=states, horizon=horizon, target=target, holes="bridge", quantiles=LEVELS)
        .fit(bars)
        .backtest(start=table.index[scored][0])
        .rows
        for target in (
            "forward_return",
            "forward_volatility",
        )
    )
    ours = of_returns[[f"quantile_{level}" for level in LEVELS]].to_numpy()

    def mse(forecast, outcome):
        return np.mean(np.square(np.asarray(forecast) - outcome))

    return {
        "volatility MSE / HAR": mse(of_volatility["prediction"], volatility) / mse(har, volatility),
        "without analogues": mse(of_volatility["baseline"], volatility) / mse(har, volatility),
        "return R2": 1 - mse(of_returns["prediction"], returns) / mse(mean, returns),
        "pinball / GARCH": pinball(ours, returns) / pinball(quantiles, returns),
        "in 80% range": np.mean((ours[:, 2] < returns) & (returns <= ours[:, 6])),
        "below 1%": np.mean(returns <= ours[:, 0]),
    }


def planted(strength, seed, rows=5000):
    """R2 of the default and of the best plain k in hindsight, on a nonlinear signal in noise."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    signal = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] * (seed % 2) + np.abs(x[:, 1])
    frame = pd.DataFrame(x, pd.date_range("2000", periods=rows), ["a", "b", "c"])
    frame["y"] = strength * signal / signal.std() + random.normal(size=rows)
    spec = {"features": ["a", "b", "c"], "target": "y", "horizon": 1, "target_timing": "forward"}
    start, grid = frame.index[rows // 5], {"k": [1, 2, 3, 5, 8, 12, 20, 35, 60, 100, 200, 400, 900]}
    ours = Model(**spec).fit(frame).backtest(start=start).result.r2_os["mean"]
    best = Model(**spec, k=20).fit(frame).backtest(start=start, grid=grid).result.candidates[0]
    return {"default": ours, "best k": best.k, "its R2": best.r2_os}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=read.__doc__)
    parser.add_argument("--horizons", nargs="+", type=int, default=[1, 5, 21])
    parser.add_argument("--each", action="store_true", help="Show every series.")
    parser.add_argument("--close-only", action="store_true", help="Use no highs and lows.")
    parser.add_argument("--planted", action="store_true", help="Run the planted signals instead.")
    given = parser.parse_args()
    if given.planted:
        cases = [(size, seed) for size in (0, 0.05, 0.1, 0.2, 0.4, 1, 3, 10) for seed in range(4)]
        table = pd.DataFrame({case: planted(*case) for case in cases}).T
        table["margin"] = table["default"] - (table["its R2"] - 0.01 - 0.03 * table["its R2"].abs())
        print(table.rename_axis(["strength", "seed"]).round(4).to_string())
        return
    groups = {"shipped": shipped()}
    groups |= {"files": [one for path in given.files for one in read(path)]} if given.files else {}
    for group, series in groups.items():
        table = pd.DataFrame(
            {
                (horizon, name): score(bars, horizon, not given.close_only)
                for name, bars in series
                for horizon in given.horizons
            }
        ).T.rename_axis(["horizon", "series"])
        if given.each:
            print(table.sort_index().round(4).to_string())
        count = len(table) // len(given.horizons)
        print(f"\nMean of {count} series ({group})\n{table.groupby('horizon').mean().round(4)}")


if __name__ == "__main__":
    pd.options.display.width = pd.options.display.max_columns = 200
    main()
