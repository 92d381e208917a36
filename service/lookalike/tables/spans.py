"""Calendar arithmetic on arrays of UTC microseconds."""

import numpy as np
from numpy.typing import NDArray

from lookalike.specs.times import DAY, Span


def shift(times: NDArray[np.int64], span: Span, sign: int = 1) -> NDArray[np.int64]:
    """Each time plus the span, or minus it with `sign=-1`.

    Months keep the day and the time of day. A month's last day, or a day that the new month
    lacks, becomes the new month's last day.
    """
    if span.months:
        days, clock = np.divmod(times, DAY)
        times = _shift_days(days, sign * span.months) * DAY + clock
    return times + sign * span.microseconds


def _shift_days(days: NDArray[np.int64], months: int) -> NDArray[np.int64]:
    month = days.astype("datetime64[D]").astype("datetime64[M]")
    first, following, new_first, new_following = (
        (month + np.timedelta64(step, "M")).astype("datetime64[D]").astype(np.int64)
        for step in (0, 1, months, months + 1)
    )
    same_day = np.minimum(new_first + (days - first), new_following - 1)
    return np.asarray(np.where(days == following - 1, new_following - 1, same_day))
