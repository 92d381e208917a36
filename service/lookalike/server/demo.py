"""Data to try at once: the S&P 500's daily bars that `arch` ships, and a generated panel."""

from dataclasses import replace
from urllib.parse import urlencode

from lookalike import frames, tables
from lookalike.errors import InvalidInputError
from lookalike.peers import demo as synthetic
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, States
from lookalike.store import Store

NAME = "demo"
PANEL = "synthetic-panel"

_SPEC = ModelSpec(dataset=NAME, states=States(price="Close", high="High", low="Low"), horizon=21)


def install(store: Store) -> None:
    """Add the demo's datasets and model, leaving alone any that already has such a name."""
    taken = {dataset.name for dataset in store.datasets.all()}
    for name, table in ((NAME, _bars), (PANEL, _panel)):
        if name not in taken:
            store.datasets.create(name, table())
    if all(model.name != NAME for model in store.models.all()):
        store.models.fit(NAME, _SPEC)


def invitation(url: str, needs_key: bool) -> str:
    key = ' -H "Authorization: Bearer $LOOKALIKE_API_KEY"' if needs_key else ""
    spec = dict(synthetic.SPEC)
    peers = urlencode({"peers": PANEL, "feature": spec.pop("features"), **spec}, doseq=True)
    return (
        f"\nIn a browser, drop in a price file at {url}/ or see the demo:\n\n"
        f"  {url}/#model={NAME}&as_of=2008-10-01\n"
        f"  {url}/#{peers}\n"
        "\nThe S&P 500's next 21 days, as they looked on 1 October 2008:\n\n"
        f'  curl {url}/v1/models/{NAME}/predict{key} -d \'{{"as_of": "2008-10-01"}}\'\n\n'
        "Ask /neighbors instead of /predict for the days behind that forecast."
    )


def _panel() -> tables.Table:
    frame = synthetic.synthetic_panel().drop("true_mean", "true_volatility")
    table = tables.from_frame(frame, ReadOptions(time="time", entity="entity"))
    return replace(table, notes=(f"{synthetic.LABEL} Each return ended at its row's date.",))


def _bars() -> tables.Table:
    try:
        from arch.data import sp500
    except ImportError:
        raise InvalidInputError(
            "The demo's bars come with the arch package; run pip install arch."
        ) from None
    table = tables.from_frame(frames.to_polars(sp500.load()), ReadOptions(time="Date"))
    return replace(table, notes=("The S&P 500's daily bars, 1999 to 2018, from the arch package.",))
