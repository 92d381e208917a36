import json
import random

import pytest

from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import read
from lookalike.tables.readers import batched

KINDS = [
    ["12,5", "1.234,56", "-0,25%", "3 €", "7", "1,234", "(3,2)", "1,5K", ",5", "1e3"],
    ["12.5", "1,234.56", "-0.25%", "$3", "7", "1.234", "5.", "2bn", "1e999", " 8.25 "],
    ["7", "0700", "12%", "1 234", "-99", "0", "3M", "20200131"],
    ["1,234", "1.234", "12", "true", "word", "2020-01-31", "31.01.2020", "1,234,567"],
]


def outcome(body, options, like=None):
    try:
        table = read(body, options, like=like)
    except InvalidInputError as error:
        return str(error)
    return table.frame.to_dict(as_series=False), table.columns


@pytest.mark.parametrize("seed", range(4))
def test_columns_read_together_are_read_as_they_are_alone(monkeypatch, seed):
    chance, stored, tables = random.Random(seed), read(b"a;b;c\n1,5;2;x\n", ReadOptions()), 0
    for _ in range(60):
        cells = [[*chance.sample(chance.choice(KINDS), 3), "", "n/a"] for _ in "abc"]
        rows = [
            {name: chance.choice(some) for name, some in zip("abc", cells, strict=True)}
            for _ in range(3)
        ]
        text = "a;b;c\n" + "".join(";".join(row.values()) + "\n" for row in rows)
        body = chance.choice([text, text, json.dumps(rows)]).encode()
        options = chance.choice([{}, {}, {"decimal": ","}, {"decimal": "."}, {"missing": "-99,7"}])
        asked = body, ReadOptions(**options), chance.choice([None, None, stored])
        monkeypatch.setattr(batched, "_MIN_COLUMNS", 4)
        alone = outcome(*asked)
        monkeypatch.setattr(batched, "_MIN_COLUMNS", 1)
        assert outcome(*asked) == alone
        tables += not isinstance(alone, str)
    assert tables > 10


def test_a_wide_file_keeps_each_value_in_its_column(monkeypatch):
    monkeypatch.setattr(batched, "_BATCH_CELLS", 14)
    lines = [[form % at for at in range(1, 41)] for form in ("c%d", "%d,25", "%d.000,5")]
    frame = read("\n".join(map(";".join, lines)).encode(), ReadOptions()).frame
    expected = {f"c{at}": [at + 0.25, 1000 * at + 0.5] for at in range(1, 41)}
    assert frame.to_dict(as_series=False) == expected
