"""`lookalike forecast`."""

import json
from typing import Annotated, Any

from lookalike.cli.garbage import uncollected
from lookalike.cli.options import AsJson, Device, Engine, File, flag, given, with_read_flags
from lookalike.errors import InvalidInputError


@with_read_flags
@uncollected()
def forecast(
    file: File,
    horizon: Annotated[int | None, flag("How many bars ahead; required.")] = None,
    as_of: Annotated[str | None, flag("Forecast from this time, knowing nothing later.")] = None,
    target: Annotated[str, flag("return (the default), volatility or direction.")] = "return",
    k: Annotated[int | None, flag("How many neighbours; 20 by default.", "--k", "-k")] = None,
    spacing: Annotated[int | None, flag("Keep neighbours more than this many bars apart.")] = None,
    features: Annotated[str | None, flag("Comma-separated, such as return_5,drawdown_63.")] = None,
    price: Annotated[str | None, flag("The column of prices.")] = None,
    volume: Annotated[str | None, flag("The column of volumes, or 'none'.")] = None,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Forecast from a price file, with the most similar dates.

    It needs no server, finds the usual date, price and volume columns, and says which it took.
    """
    if horizon is None:
        raise InvalidInputError("Say how many bars ahead to forecast, such as --horizon 21.")
    from lookalike.cli import compiling, outlook, outlook_text, prices

    market = prices.read(file, reading, price, volume, as_of)
    spec = prices.spec(market, target, features, **given(horizon=horizon, k=k, spacing=spacing))
    with compiling.announced():
        found = outlook.compute(market, spec, as_of, given(engine=engine, device=device))
    print(json.dumps(found, indent=2) if as_json else outlook_text.describe(found))
