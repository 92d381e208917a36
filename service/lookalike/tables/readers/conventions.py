"""What market files mean by their words, signs and column names."""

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

# Normalized column names, the likeliest first.
DATE_NAMES = ("date", "datum", "fecha", "data", "tradedate", "dtyyyymmdd", "yyyymmdd", "day")
CLOCK_NAMES = ("time", "zeit", "uhrzeit", "heure", "hora")
TIME_NAMES = (
    *("datetime", "timestamp", "date/time", *DATE_NAMES, *CLOCK_NAMES, "observationdate"),
    *("closetime", "opentime", "gmttime", "localtime", "yyyymm", "month", "period", "dt", "ts"),
)
ENTITY_NAMES = ("entity", "ticker", "symbol", "tick", "tic", "permno", "isin", "stock", "name")
PRICE_NAMES = (
    *("adjclose", "adj.close", "adjustedclose", "closeadj", "adjusted", "close", "close/last"),
    *("closeprice", "closingprice", "last", "pxlast", "price", "settle", "schlusskurs", "schluss"),
    *("zuletzt", "clôture", "dernier", "cierre", "último"),
)
VOLUME_NAMES = ("volume", "vol.", "volumen", "pxvolume", "vol", "tickvol", "tickvolume")
