"""Measurements beside their targets, as a Markdown table and an SVG chart."""

import math
import pkgutil
import re
from dataclasses import dataclass
from xml.sax.saxutils import escape

HEADER = "| Work | Lookalike | Against | Ratio | Target | Met |\n|---|--:|---|--:|--:|---|"


@dataclass(frozen=True)
class Result:
    """`ours` and `theirs` are costs: seconds, unless `unit` says otherwise."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None  # The least ratio that is wanted.
    unit: str = "s"

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def missed(self):
        return self.target is not None and self.ratio < self.target

    def row(self):
        ours, theirs = self._shown(self.ours), self._shown(self.theirs)
        goal = (
            " | "
            if self.target is None
            else f"{self.target:g} | {'**no**' if self.missed else 'yes'}"
        )
        return f"| {self.work} | {ours} | {self.peer}, {theirs} | {self.ratio:.2f} | {goal} |"

    def _shown(self, value):
        if self.unit == "s" and value < 1:
            return f"{1e3 * value:.3g} ms"
        return f"{value:.3g} {self.unit}"


def measure(function):
    """Run `module:function` of this package, printing each result as it comes."""
    results = []
    for result in pkgutil.resolve_name(f"benchmarks.{function}")():
        results.append(result)
        print(result.row(), flush=True)
    return results


def replace_table(page, name, caption, results):
    """Rewrite what lies between `<!-- name -->` and `<!-- end -->`, if the page has them."""
    table = "\n".join([caption, "", HEADER, *(result.row() for result in results)])
    marked = re.compile(f"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, count = marked.subn(lambda found: f"{found[1]}{table}\n\n{found[2]}", page.read_text())
    if count:
        page.write_text(text)


def chart(results):
    """A bar per result that has a target above 1, on a logarithmic axis, with the target marked."""
    shown = [result for result in results if (result.target or 0) > 1]
    left, step, bottom = 470, 19, 40 + 19 * len(shown)

    def x(ratio):
        return round(left + 60 * math.log2(min(max(ratio, 0.5), 64)), 1)

    parts = ['<text x="8" y="18" font-weight="bold">Times faster; | marks the target</text>']
    for tick in (1, 2, 5, 10, 20, 50):
        parts.append(f'<path d="M{x(tick)} 28V{bottom - 6}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 8}" text-anchor="middle">{tick}x</text>')
    for number, result in enumerate(shown):
        y, colour = 40 + step * number, "#c8553d" if result.missed else "#2a6f97"
        end = x(max(result.ratio, result.target))
        parts += [
            f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{escape(result.work)}</text>',
            f'<path d="M{left} {y}H{x(result.ratio)}" stroke="{colour}" stroke-width="11"/>',
            f'<path d="M{x(result.target)} {y - 8}v16" stroke="#111" stroke-width="1.5"/>',
            f'<text x="{end + 5}" y="{y + 4}">{result.ratio:.1f}</text>',
        ]
    size = f'viewBox="0 0 880 {bottom + 20}" font-family="sans-serif" font-size="12"'
    ground = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', ground, *parts, "</svg>\n"]
    )
