"""A model to try at once, on the S&P 500's daily bars of 1999 to 2018 that `arch` ships."""

from lookalike import frames, tables
from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, States
from lookalike.store import Store

NAME = "demo"

_SPEC = ModelSpec(dataset=NAME, states=States(price="Close", volume="Volume"), horizon=21, k=50)


def install(store: Store) -> None:
    """Add the demo's dataset and model, leaving alone any that already has its name."""
    if all(dataset.name != NAME for dataset in store.datasets.all()):
        store.datasets.create(NAME, _bars())
    if all(model.name != NAME for model in store.models.all()):
        store.models.fit(NAME, _SPEC)


def invitation(url: str, needs_key: bool) -> str:
    key = ' -H "Authorization: Bearer $LOOKALIKE_API_KEY"' if needs_key else ""
    return (
        "\nThe S&P 500's next 21 days, as they looked on 1 October 2008:\n\n"
        f'  curl {url}/v1/models/{NAME}/predict{key} -d \'{{"as_of": "2008-10-01"}}\'\n\n'
        "Ask /neighbors instead of /predict for the days behind that forecast."
    )


def _bars() -> tables.Table:
    try:
        from arch.data import sp500
    except ImportError:
        raise InvalidInputError(
            "The demo's bars come with the arch package; run pip install arch."
        ) from None
    return tables.from_frame(frames.to_polars(sp500.load()), ReadOptions(time="Date"))
