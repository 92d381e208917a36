"""Damaged files give a table or a clear error. FUZZ_SECONDS and FUZZ_SEED make a longer run."""

import io
import os
import random
import time
import zipfile
from contextlib import suppress

from lookalike.errors import LookalikeError
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import MEDIA_TYPES, merge, read, read_market_file, write
from lookalike.tables.table import DTYPES
from tests.tables.samples import CLEAN, SAME, load

SEEDS = [
    *(body.encode() if isinstance(body, str) else body for body in SAME.values()),
    b'Date,Time,Ticker,Close\n13/01/2020,09:30,NA,"$1,234.5"\n14/01/2020,1:00 PM,0700,(2K)\n',
    b"Date,Close,ok\n2025-03-03 00:00:00-05:00,1%,true\n2025-03-04T00:00Z,2%,false\n",
    b"A\n,x\n192607,1\n192608,2\n\nB\n,x\n1927,3\n",
    b"Date,Close\n1640995200000,1\n1640998800000000,2\n",
    b"Price,Close,Close,Volume,Volume\nTicker,A,B,A,B\nDate,,,,\n2020-01-13,1,2,3,\n2020-01-14,1,,3,\n",
    b"Date,Close\n2021-11-06 00:00 EDT,1\n2021-11-07 00:00 US/Eastern,2\n2021-11-08 00:00-05,3\n",
    b"Date,Volume,Close\n2020-02-03,2020-01,1\n2020-03-02,2020-01,2\n2020-03-02,2020-02,3\n",
    b"Date;%b\n2020-01-13%b\n" % (b";".join(b"c%d" % at for at in range(18)), b";1,5;2%;1.234" * 6),
]
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\n\r\t ,;|\"'.-+:%[]{}\\*^$019eTZ"),
    *(word.encode() for word in ("NaN", "1e999", "9" * 30, "\u0663", "€", "Date", "\n\n", "0000")),
]
OPTIONS = {
    "time": ["Date", "Date", "Date", "Close", "Date+Close", "*"],
    "entity": ["Close", "Volume", "Date", "Close+Volume"],
    "period": ["Volume", "Date"],
    "wide": ["Close", "Date", "*"],
    "known_after": ["1mo", "999y", "16h", "0s"],
    "timezone": ["America/New_York", "Nowhere", "*", ""],
    "date_order": ["dmy", "ymd"],
    "time_format": ["s", "ns", "excel", "%Y-%m-%d", "%", "%Y%z", "%H", "%Q", "%s", "x"],
    "decimal": [".", ","],
    "names": ["Date,Close,Volume", "a", ",,", "a,a,a"],
    "header": [True, False],
    "encoding": ["utf-16", "cp1251", "cp0", "utf-7"],
    "text": ["Close", "Date"],
    "missing": ["1234.5", "2020-01-13"],
    "table": [1, 2],
}
STORED = [
    load(CLEAN, time="Date"),
    load(CLEAN, time="Date", known_after="1d", timezone="Europe/Berlin"),
    load(CLEAN, time="Date", wide="Close"),
]


def damaged(rng):
    body = rng.choice(SEEDS)
    if not body.startswith(b"PK") or rng.random() < 0.3:
        return mutated(body, rng)
    # Damage inside a workbook, where no checksum will catch it.
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(body)) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            target.writestr(name, mutated(member, rng) if rng.random() < 0.3 else member)
    return out.getvalue()


def mutated(body, rng):
    body = bytearray(body)
    for _ in range(rng.choice([0, 1, 1, 2, 3, 8])):
        at = rng.randrange(len(body) + 1)
        start = rng.randrange(len(body) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), body[start : start + 20], b""])
        body[at : at + rng.choice([0, len(piece), len(piece), 3, 40])] = piece
    return bytes(body)


def check(seed):
    """Whether the file was read; any exception but a user's error escapes."""
    rng = random.Random(seed)
    body = damaged(rng)
    chosen = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.08}
    options = ReadOptions(**chosen)
    with suppress(LookalikeError):
        match seed % 3:
            case 0:
                table = read(body, options)
            case 1:
                table = read_market_file(body, options)[0]
            case _:
                stored = rng.choice(STORED)
                rows = read(body, options, like=stored)
                table = merge(stored, rows, seed % 2 == 0, seed % 5 == 0).table
        assert table.frame.schema == {c.name: DTYPES[c.type] for c in table.columns}
        assert not table.key or table.frame[table.key].is_unique().all()
        return bool(write(table.frame, rng.choice(MEDIA_TYPES)))
    return False


def test_damaged_files_give_a_table_or_a_clear_error():
    first = int(os.environ.get("FUZZ_SEED", "0"))
    deadline = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", "0"))
    outcomes = []
    while len(outcomes) < 900 or time.monotonic() < deadline:
        outcomes.append(check(first + len(outcomes)))
    print(f"{len(outcomes):,} files, {sum(outcomes):,} read")
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9
