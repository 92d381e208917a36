"""Small files of the kinds that vendors export."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import xlsxwriter

from lookalike.specs.datasets import ReadOptions
from lookalike.tables import read

CLEAN = "Date,Close,Volume\n2020-01-13,1234.5,1000000\n2020-01-14,1240.25,\n2020-02-03,-0.5,2500\n"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


ROWS = [
    (utc(2020, 1, 13), 1234.5, 1e6),
    (utc(2020, 1, 14), 1240.25, None),
    (utc(2020, 2, 3), -0.5, 2500.0),
]


def load(body, like=None, **options):
    return read(body.encode() if isinstance(body, str) else body, ReadOptions(**options), like=like)


def workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 0, row)
    return out.getvalue()


HEADER, *LINES = CLEAN.splitlines()
BODY = "\n".join(LINES) + "\n"
OBJECTS = [
    {"Date": "2020-01-13", "Close": 1234.5, "Volume": 1000000},
    {"Date": "2020-01-14", "Close": 1240.25},
    {"Date": "2020-02-03", "Close": -0.5, "Volume": 2500},
]
SHEET = [HEADER.split(","), *([t.date(), close, volume] for t, close, volume in ROWS)]


def zipped(text):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("prices.csv", text)
    return out.getvalue()


def written(method, **options):
    out = io.BytesIO()
    getattr(pl.DataFrame(ROWS, HEADER.split(","), orient="row"), method)(out, **options)
    return out.getvalue()


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "blank lines below": CLEAN + "\n\n",
    "bare separators": CLEAN + ",,\n,,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": 'Prices, 5" charts\n\n' + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "details": "Symbol,SPX\nExported,2024-01-01\n\n" + CLEAN,
    "units": f"{HEADER}\n,USD,shares\n{BODY}",
    "one unit": f"{HEADER}\n,(USD),\n{BODY}",
    "dashes for units": f"{HEADER}\n-,-,-\n{BODY}",
    "a dash among units": f"{HEADER}\n--,USD,--\n{BODY}",
    "a rule": f"{HEADER}\n----------,-----,------\n{BODY}",
    "groups": ",Prices,Prices\n" + CLEAN,
    "yfinance": "Price,Close,Volume\nTicker,^X,^X\nDate,,\n" + BODY,
    "yfinance with a gap": "Price,Close,Volume\nTicker,^X,^X\n,,\nDate,,\n" + BODY,
    "unnamed index": ",Close,Volume\n" + BODY,
    "footer": CLEAN + "\nSource: an exchange\n",
    "padded footer": CLEAN + "Copyright 2020,,\n",
    "total": CLEAN + "Total,2474.25,1002500\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "cp1252": CLEAN.replace("1234.5", "£1234.5").replace("-0.5", "-€0.5").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "json": json.dumps(OBJECTS, indent=1),
    "json with NaN": json.dumps([{"Volume": float("nan"), **row} for row in OBJECTS]),
    "json in a wrapper": json.dumps({"rows": OBJECTS}),
    "json lines": "\r\n".join(map(json.dumps, OBJECTS)),
    "xlsx": workbook(Prices=SHEET, Unused=[]),
    "xlsx with notes": workbook(Prices=[["Prices"], [], *SHEET, [], ["Source: an exchange"]]),
    "xlsx with a cover": workbook(Cover=[["Read me"], ["Year", 2020]], Prices=SHEET),
    "parquet": written("write_parquet"),
    "arrow": written("write_ipc_stream"),
    "feather": written("write_ipc"),
    "compressed feather": written("write_ipc", compression="lz4"),
    "xls": (Path(__file__).parent / "clean.xls").read_bytes(),  # SHEET, written by xlwt
    "compressed arrow": written("write_ipc_stream", compression="zstd"),
}
