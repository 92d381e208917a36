"""Next month's range and tail for 20 stocks, and how such forecasts have held.

The daily prices come with skfolio: a column per ticker, which Lookalike reads as a panel.
"""

from skfolio.datasets import load_sp500_dataset

from lookalike import Model

prices = load_sp500_dataset()["2010":]
model = Model(states={"price": "Close"}, horizon=21, quantiles=[0.05, 0.5, 0.95]).fit(prices)
print(model)

risk = model.predict(as_of="2020-03-16")
print(risk[["entity", "quantile_0.05", "shortfall_0.05", "quantile_0.95", "volatility"]])
model.plot(as_of="2020-03-16", entity="JPM").write_html("risk_analogues.html")

results = model.backtest(start="2016")
print(results)
results.plot().write_html("risk_backtest.html")
