"""Which entities are answered, and when a version is too old to answer."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from lookalike import Model
from lookalike.errors import InvalidInputError

SPEC = {"features": ["x"], "target": "y", "horizon": 1, "target_timing": "forward", "k": 2}
DAYS = np.arange("2021-01-04", "2021-03-15", dtype="datetime64[D]")  # to a Sunday
WEEKDAYS = DAYS[np.is_busday(DAYS)]
MONTH_ENDS = np.arange("2018-02", "2021-02", dtype="datetime64[M]").astype("datetime64[D]") - 1


def rows(**times):
    frame = pl.concat(pl.DataFrame({"time": own, "entity": name}) for name, own in times.items())
    x, y = np.random.default_rng(0).normal(size=(2, frame.height))
    return frame.with_columns(x=x, y=y)


def fit(frame, **spec):
    return Model(**SPEC | spec).fit(frame, time="time", entity="entity")


def answered(result):
    return dict(result.drop_nulls("prediction").select("entity", "time").iter_rows())


def test_each_live_entity_is_answered_at_its_own_latest_bar_and_the_rest_say_why():
    model = fit(rows(coin=DAYS, delisted=WEEKDAYS[:20], stock=WEEKDAYS))
    result = model.predict()
    assert answered(result) == {"coin": date(2021, 3, 14), "stock": date(2021, 3, 12)}
    assert result["entity"][2] == "delisted"
    assert "last row is of 2021-01-29" in result["reason"][2]
    assert result["prediction"][1] == model.predict(as_of="2021-03-12")["prediction"][1]
    assert len(answered(model.predict(as_of="2021-01-31"))) == 3
    assert len(answered(model.refit(max_age="1y").predict())) == 3
    assert model.refit(max_age="0s").predict()["entity"].to_list() == ["coin"]


def test_one_early_entity_hides_no_other_but_one_that_missed_the_month_is_out():
    late = dict.fromkeys("abc", MONTH_ENDS[:-1])
    result = fit(rows(**late, early=MONTH_ENDS, gone=MONTH_ENDS[:-2])).predict()
    assert list(answered(result)) == ["a", "b", "c", "early"]


def test_entities_are_answered_in_the_order_named():
    model = fit(rows(a=DAYS, b=DAYS, c=DAYS[30:]))
    assert model.predict(entities=["c", "a"]).equals(model.predict()[[2, 0]])
    assert set(model.neighbors(entities=["b"])["query_entity"]) == {"b"}
    with pytest.raises(InvalidInputError, match="No state of 'c', 'd'"):
        model.predict(entities=["a", "c", "d"], as_of="2021-01-20")
    with pytest.raises(InvalidInputError, match="picks stored states"):
        model.predict([[0]], entities=["a"])


def test_a_firm_that_reports_alone_is_ranked_among_the_live_ones():
    quarters = np.datetime64("2015-01-20") + 91 * np.arange(12)
    frame = rows(**{f"firm {n}": quarters + n for n in range(5)})
    frame = frame.with_columns(x=pl.col("entity").rank("dense"))
    model = fit(frame, scaler="rank")
    assert model.analogues(entity="firm 0").query.features == [0.1]
    assert set(model.neighbors(entities=["firm 3"])["entity"]) == {"firm 3"}


def test_a_version_that_lacks_rows_up_to_as_of_says_to_refit():
    frame = rows(a=DAYS, b=DAYS)
    model = fit(frame.filter(pl.col("time") <= date(2021, 2, 1)))
    assert model.predict(as_of="2021-03-14")["prediction"].count() == 2
    assert model.predict()["note"].count() == 0
    model.append(frame)
    assert model.predict()["note"].str.contains("refit").to_list() == [True] * 2
    for ask in (model.predict, model.neighbors):
        assert (
            ask(as_of="2021-03-14")["reason"].str.contains("82 rows.*refit").to_list() == [True] * 2
        )
    assert model.predict(as_of="2021-03-14")["prediction"].count() == 0
    assert model.predict(as_of="2021-02-01")["prediction"].count() == 2
    assert model.refit().predict(as_of="2021-03-14")["prediction"].count() == 2
    assert model.refit(cutoff="2021-02-01").predict(as_of="2021-03-14")["prediction"].count() == 0
