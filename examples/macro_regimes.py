"""What did stocks do 1, 3 and 12 months after months like October 2008?

Fama and French's monthly factors, and Moody's bond yields from FRED, come with arch.
"""

from arch.data import default, frenchdata

from lookalike import Model

model = Model(
    states={"returns": "Mkt-RF"},
    features=["return_12", "volatility_12", "RF", "BAA"],  # BAA is joined
    target=["forward_return", "forward_volatility"],
    horizon=[12, 3, 1],
    k=10,
    episodes="2y",  # ten separate episodes, all at least two years before
).fit(frenchdata.load(), joins={"yields": default.load()})
print(model)

outcomes = model.predict(as_of="2008-10")
print(outcomes[["target", "horizon", "prediction", "quantile_0.1", "quantile_0.9"]])

episodes = model.neighbors(as_of="2008-10", columns=["BAA", "return_12"])
print(episodes[["time", "distance", "BAA", "return_12", "target"]].head(10))
model.plot(as_of="2008-10").write_html("macro_regimes.html")
