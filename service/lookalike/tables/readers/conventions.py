"""What market files mean by their words, signs and column names."""

import re
import unicodedata
from collections.abc import Sequence

from lookalike.tables.table import normalize

# In a column of numbers, times or booleans, in any letter case.
MISSING_WORDS = frozenset(
    {"", ".", "..", "...", "-", "--", "---", "\u2013", "\u2014", "?", "missing", "nil", "none"}
    | {"na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "nd", "nm", "null", "\\n"}
    | {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "\u221e", "-\u221e"}
    | {"#n/a", "#n/a n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# In a column of text, where NA, NAN and None may be a ticker or a class.
MISSING_TEXT = ("", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL")

CURRENCY = r"(?:US|HK|NZ|[ACRS])?\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR"
EXPONENTS = {"%": "e-2", "K": "e3", "k": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}

# Zones that an offset may stand for, the likeliest first.
MARKET_ZONES = (
    *("America/New_York", "Europe/London", "Europe/Berlin", "America/Chicago", "Asia/Tokyo"),
    *("Asia/Shanghai", "Asia/Kolkata", "Australia/Sydney", "Europe/Helsinki", "America/Sao_Paulo"),
    *("America/Los_Angeles", "America/Denver", "Pacific/Auckland", "Asia/Jerusalem"),
    *("America/Santiago", "America/Mexico_City", "Asia/Bangkok", "Europe/Istanbul"),
)
# What may follow a time. IST and CST each have several meanings.
ZONE_ABBREVIATIONS = {
    **{"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"},
    **{"EST": "-05", "EDT": "-04", "CDT": "-05", "MST": "-07", "MDT": "-06", "PST": "-08"},
    **{"PDT": "-07", "BST": "+01", "WET": "+00", "WEST": "+01", "CET": "+01", "CEST": "+02"},
    **{"MEZ": "+01", "MESZ": "+02", "EET": "+02", "EEST": "+03", "MSK": "+03", "SAST": "+02"},
    **{"HKT": "+08", "SGT": "+08", "JST": "+09", "KST": "+09", "AEST": "+10", "AEDT": "+11"},
    **{"NZST": "+12", "NZDT": "+13", "BRT": "-03"},
}

# Column names as `usual` reduces them, the likeliest first.
DATE_NAMES = (
    *("date", "datum", "fecha", "data", "tradedate", "dtyyyymmdd", "yyyymmdd", "day", "dato"),
    *("dates", "datadate", "dlycaldt", "mthcaldt", "caldt", "tarih", "日期", "交易日期", "日付"),
    *("날짜", "일자", "дата"),
)
CLOCK_NAMES = ("time", "zeit", "uhrzeit", "heure", "hora", "时间", "時刻", "время")
TIME_NAMES = (
    *("datetime", "timestamp", "date/time", *DATE_NAMES, *CLOCK_NAMES, "observationdate"),
    *("closetime", "opentime", "gmttime", "localtime", "yyyymm", "month", "period", "dt", "ts"),
)
ENTITY_NAMES = (
    *("entity", "ticker", "symbol", "tick", "tic", "permno", "isin", "stock", "name", "tscode"),
    *(
        "ric",
        "gvkey",
        "secid",
        "instrument",
        "股票代码",
        "证券代码",
        "代码",
        "銘柄コード",
        "종목코드",
    ),
)
ADJUSTED_NAMES = (
    *("adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjusted", "adjcloseprice"),
    *("adjustedcloseprice", "adjustedclosingprice", "adjprice", "adjustedprice", "adjprc"),
    *("totreturnindexgrossdvds", "totalreturnindex", "clotureajustee", "cierreajustado"),
    *("fechamentoajustado", "调整后收盘价", "复权收盘价", "調整後終値", "수정종가"),
)
PRICE_NAMES = (
    *ADJUSTED_NAMES,
    *("close", "close/last", "closeprice", "closingprice", "priceclose", "last", "pxlast"),
    *("price", "settle", "lastprice", "settleprice", "settlementprice", "settlement", "clspric"),
    *("prc", "dlyprc", "dlyclose", "mthprc", "prccd", "prccm", "trdprc1", "nav", "ltp"),
    *("schlusskurs", "schluss", "zuletzt", "kurs", "cloture", "dernier", "cours", "cierre"),
    *("ultimo", "precio", "fechamento", "preco", "chiusura", "prezzo", "slotkoers", "slot"),
    *("zamkniecie", "kapan\u0131s", "stangningskurs", "закрытие", "цена", "收盘", "收盘价", "收盤"),
    *("收盤價", "終値", "종가", "simdi", "terakhir", "clsprc", "lasttrade", "lasttradedprice"),
)
RETURN_NAMES = (
    *("ret", "return", "returns", "totalreturn", "dlyret", "mthret", "dailyreturn"),
    *("monthlyreturn", "retx", "vwretd", "sprtrn", "mkt", "mktrf", "rendite", "rendement"),
    *("收益率", "涨跌幅"),
)
VOLUME_NAMES = (
    *("volume", "volumen", "pxvolume", "totalvolume", "volumetraded", "sharestraded", "dlyvol"),
    *("cshtrd", "vol", "tickvol", "tickvolume", "wolumen", "объем", "成交量", "出来高", "거래량"),
)
HIGH_NAMES = (
    *("high", "highprice", "pricehigh", "pxhigh", "askhi", "dlyhigh", "prchd", "hoch"),
    *("tageshoch", "plushaut", "maximo", "maxima", "massimo", "najwyzszy", "макс", "最高"),
    *("最高价", "最高價", "高値", "고가", "adjhigh"),
)
LOW_NAMES = (
    *("low", "lowprice", "pricelow", "pxlow", "bidlo", "dlylow", "prcld", "tief"),
    *("tagestief", "plusbas", "minimo", "minima", "najnizszy", "мин", "最低"),
    *("最低价", "最低價", "安値", "저가", "adjlow"),
)
FIELD_NAMES = (
    *(*PRICE_NAMES, *RETURN_NAMES, *VOLUME_NAMES, *HIGH_NAMES, *LOW_NAMES),
    *("open", "openprice", "pxopen", "bid", "ask", "vwap", "marketcap", "turnover", "开盘", "始値"),
)
_INITIALS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume", "t": "time"}
# Alpha Vantage's "4a. close (USD)", Yahoo's "Close*", and a currency after the name
_DECORATION = re.compile(r"^\d[ab]?\. |\s*[(\[].*[)\]]$|\*+$|[ _](?:usdt?|eur|gbp|jpy|chf)$")


def usual(names: Sequence[str], among: Sequence[str]) -> list[str]:
    """Those of a file's column names that are among the usual ones, the likeliest first."""
    initials = len(names) < 16 and set("ohlc") <= {name.lower() for name in names}
    ranks = {}
    for name in names:
        plain = _INITIALS.get(name.lower(), name) if initials else name
        # quantmod writes the ticker first, as AAPL.Close.
        forms = (normalize(plain), _reduced(plain), _reduced(plain.rpartition(".")[2]))
        if form := next((form for form in forms if form in among), None):
            ranks[name] = (form != forms[1] and form != forms[0], among.index(form), len(name))
    return sorted(ranks, key=ranks.__getitem__)


def is_adjusted(name: str) -> bool:
    """Whether a price column's name says that splits are taken out of it."""
    says_so = re.search(r"(?<!un)(?<!non)(?<!not)adj", _reduced(name))
    return bool(says_so or usual([name], ADJUSTED_NAMES))


def _reduced(name: str) -> str:
    letters = unicodedata.normalize("NFD", _DECORATION.sub("", name.casefold()))
    bare = re.sub(r"[-.\u0300-\u036f]", "", letters)
    return normalize(unicodedata.normalize("NFC", bare))
