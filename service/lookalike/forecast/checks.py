"""A spec's timing fields, checked against its dataset so that no feature looks ahead."""

from collections.abc import Mapping

from lookalike.errors import InvalidInputError, quoted
from lookalike.specs.models import Method, ModelSpec
from lookalike.specs.times import Span

_LABELS = ("states", "label_time", "horizon", "target_timing", "accumulate")
_NEED_TIME = (*_LABELS, "lags", "embargo", "window", "spacing", "episodes")


def untimed(spec: ModelSpec, method: Method) -> None:
    given = [name for name in _NEED_TIME if getattr(spec, name)]
    given += ["refit_every"] * (spec.refit_every != "auto")
    given += ["method"] * (method != "plain")
    if given:
        raise InvalidInputError(
            f"`{given[0]}` needs a dataset with a time column; remove it, or create the "
            "dataset with `time`."
        )


def label_timing(spec: ModelSpec, target: str, derived: bool, joined: bool) -> None:
    """A `derived` target is a forward measure of the prices."""
    if spec.horizon is None and spec.label_time is None:
        raise InvalidInputError(
            "A model on a timed dataset must say when each label was known; give `horizon` "
            "(a number of rows such as 21, or a span such as '30d') or `label_time`."
        )
    if spec.target_timing == "trailing" and (derived or spec.horizon is None):
        raise InvalidInputError(
            "`target_timing` 'trailing' needs `horizon` and a target that describes its own "
            "row's period; remove it."
        )
    if spec.accumulate and spec.target_timing != "trailing":
        raise InvalidInputError("`accumulate` needs `target_timing` 'trailing'; remove it.")
    if joined:
        raise InvalidInputError(
            f"The target {quoted(target)} is a joined column, which repeats until its next "
            "release; fit on the dataset that holds it, and join the others."
        )
    if spec.horizon is not None and spec.target_timing is None and not derived:
        raise InvalidInputError(
            f"With `horizon`, give `target_timing`: 'forward' if {quoted(target)} already holds "
            "the later outcome, 'trailing' if it describes its own row's period."
        )


def no_outcome_is_read(spec: ModelSpec, lags: Mapping[str, int | Span], within: str | None) -> None:
    """`lags` are of the features, and `within` is given, that are known only with a label."""
    for name, lag in lags.items():
        if not (isinstance(spec.horizon, int) and isinstance(lag, int) and lag >= spec.horizon):
            raise InvalidInputError(
                f"The feature {quoted(name)} is a later outcome, so it would look ahead; "
                "remove it, or give `horizon` in rows and lag it by at least as many."
            )
    if within is not None:
        raise InvalidInputError(
            f"`within` {quoted(within)} is known only with the label, so it would look ahead; "
            "name a column known at the row's time."
        )
