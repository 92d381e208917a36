// Numbers and times as text. A value that does not exist is a dash.

const NONE = "–";

function formatter(options) {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? NONE : format(value).replace("-", "−"));
}

const digits = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });

export const whole = formatter(digits(0));
export const tenths = formatter(digits(1));
export const hundredths = formatter(digits(2));
export const thousandths = formatter(digits(3));
export const share = formatter({ ...digits(0), style: "percent" });
export const percent = formatter({ ...digits(2), style: "percent" });
export const change = formatter({ ...digits(2), style: "percent", signDisplay: "exceptZero" });

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** An API time, in UTC, without the parts that are zero. */
export const moment = (time) => time.replace("T", " ").replace(/( 00:00)?:00Z$|(?<=\.\d{3})000Z$|Z$/, "");

/** One format for a column: by its name if it is `derived` from prices, or else by its `values`. */
export function formatOf(column, derived, values) {
  if (derived && /^(forward_return|(return|drawdown)_\d+)$/.test(column)) return change;
  if (derived && /^(forward_volatility|volatility_\d+)$/.test(column)) return percent;
  const sizes = values.filter((value) => typeof value === "number" && value !== 0).map(Math.abs).sort((a, b) => a - b);
  const typical = sizes[sizes.length >> 1] ?? 1;
  const decimals = values.every(Number.isInteger) ? 0 : Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(typical))));
  return formatter(digits(decimals));
}

export const TARGETS = { forward_return: "Return", forward_volatility: "Volatility", forward_direction: "Direction" };

/** What a model forecasts, such as "Return of Close". */
export function subject({ target, spec: { states } }, entity) {
  const name = states && TARGETS[target];
  const of = entity ?? (name && (states.price ?? states.returns));
  return `${name || target}${of ? ` of ${of}` : ""}`;
}

export const label = (value) => String(value ?? NONE);
