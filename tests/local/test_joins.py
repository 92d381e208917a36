import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import Model
from lookalike.errors import InvalidInputError, NotFoundError
from tests.bars import bars
from tests.cli.test_commands import run  # noqa: F401

SPEC = {"states": {"price": "Close"}, "features": ["return_5", "rate"], "horizon": 5, "k": 7}
MACRO = pl.DataFrame(
    {
        "released": [date(2014, 12, 25) + timedelta(7 * week) for week in range(102)],
        "rate": np.random.default_rng(1).normal(size=102),
    }
)


def by_hand(delay=0, macro=MACRO):
    known = macro.with_columns(pl.col("released") + timedelta(delay))
    rows = bars().join_asof(known, left_on="Date", right_on="released").drop("released")
    return Model(**SPEC).fit(rows).predict()["prediction"][0]


@pytest.mark.parametrize(
    ("declared", "joins", "delay"),
    [
        ([], [MACRO], 0),
        ([], MACRO.to_pandas().astype({"released": "M8[ns]"}).set_index("released"), 0),
        ([], [{"data": MACRO, "time": "released", "delay": "3d"}], 3),
        ([{"dataset": "macro", "delay": "3d"}], {"macro": MACRO}, 3),
        ([{"dataset": "macro", "delay": "3d"}], [MACRO], 3),
    ],
)
def test_each_way_to_give_a_join_equals_an_as_of_join(declared, joins, delay):
    model = Model(**SPEC, joins=declared).fit(bars(), joins=joins)
    assert model.predict()["prediction"][0] == by_hand(delay) != by_hand(3 - delay)


def test_a_join_is_appended_to_refitted_and_saved(tmp_path):
    model = Model(**SPEC).fit(bars(), joins={"macro": MACRO.head(90)})
    assert model.append(MACRO, join="macro").added == 12
    model.save(tmp_path / "kept")
    twin = Model.load(tmp_path / "kept")
    assert_frame_equal(twin.predict(as_of="2016-06-01"), model.predict(as_of="2016-06-01"))
    assert twin.summary.rows_dropped == model.summary.rows_dropped > 50
    assert twin.refit().predict()["prediction"][0] == by_hand()


def test_the_command_takes_a_file_with_its_options(run):  # noqa: F811
    MACRO.write_csv("rates,weekly.csv")
    line = "forecast bars.csv --horizon 5 -k 7 --features return_5,rate --json"
    out = run(f"{line} --join rates,weekly.csv,time=released,delay=3d,columns=rate")[1]
    assert json.loads(out)["results"][0]["prediction"] == pytest.approx(by_hand(3))


def test_mistakes_are_explained_and_change_nothing():
    with pytest.raises(InvalidInputError, match=r"joins=\{'macro': frame\}"):
        Model(**SPEC, joins=[{"dataset": "macro"}]).fit(bars())
    model = Model(**SPEC).fit(bars(), joins={"macro": MACRO})
    spec = model.spec
    with pytest.raises(InvalidInputError, match=r"In the join 'more'.*no column 'when'"):
        model.fit(bars(), joins={"more": {"data": MACRO, "time": "when"}})
    with pytest.raises(NotFoundError, match="did you mean 'macro'"):
        model.append(MACRO, join="macros")
    assert model.spec == spec
