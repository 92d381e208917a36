"""A study's findings in words, with the losses said as plainly as the wins."""

from collections.abc import Sequence

from lookalike.report.words import joined
from lookalike.specs.backtests import Verdict
from lookalike.specs.peers import BENCHMARK_NAMES, Benchmark, Moments, PortfolioScores, Scores
from lookalike.stats.comparison import Standing, standing

_VERBS: dict[Standing, str] = {"loss": "lost to", "tie": "tied with", "lead": "beat", "win": "beat"}


def verdict(
    r2_os: Scores, p_value: Scores, portfolios: Sequence[PortfolioScores], caveats: list[str]
) -> Verdict:
    """There is skill only if peers beat every benchmark on every moment, beyond luck."""
    scored = [moment for moment, scores in r2_os.items() if set(scores.values()) != {None}]
    standings = {m: set(map(standing, r2_os[m].values(), p_value[m].values())) for m in scored}
    won = [moment for moment in scored if standings[moment] <= {"win", "lead"}]
    proven = [moment for moment in won if standings[moment] == {"win"}]
    findings = [_finding(moment, r2_os[moment], p_value[moment]) for moment in scored]
    return Verdict(
        skill=bool(scored) and proven == scored,
        headline=_headline(scored, won, proven),
        findings=[*findings, *_risks(portfolios), *_rewards(portfolios), *caveats],
    )


def _headline(scored: list[Moments], won: list[Moments], proven: list[Moments]) -> str:
    if not won:
        return "Peers did not beat all three benchmarks on anything."
    text = f"Peers beat every benchmark on {joined(won)}"
    if unproven := [moment for moment in won if moment not in proven]:
        text += f", though {f'on {joined(unproven)} ' if proven else ''}that may be luck"
    lost = [moment for moment in scored if moment not in won]
    return f"{text}. On {joined(lost)}, they did not." if lost else f"{text}."


def _finding(
    moment: Moments, r2_os: dict[Benchmark, float | None], p_value: dict[Benchmark, float | None]
) -> str:
    groups: dict[str, list[str]] = {verb: [] for verb in _VERBS.values()}
    for name, r2 in r2_os.items():
        if r2 is not None:
            how = standing(r2, p_value[name])
            doubt = ", too few dates to test" if p_value[name] is None else ", not significant"
            score = f"R² {r2:+.3f}{doubt * (how == 'lead')}"
            groups[_VERBS[how]].append(f"{BENCHMARK_NAMES[name]} ({score})")
    said = "; they ".join(f"{verb} {joined(names)}" for verb, names in groups.items() if names)
    return f"{moment.capitalize()}: peers {said}."


def _risks(portfolios: Sequence[PortfolioScores]) -> list[str]:
    risks = {
        one.estimator: one.volatility
        for one in portfolios
        if one.strategy != "mean_variance" and one.volatility
    }
    if not {"peer", "blend", "ledoit_wolf", None} <= set(risks):
        return []
    verb = "beat" if risks["peer"] < risks["ledoit_wolf"] else "lost to"
    return [
        f"Minimum variance: the peer covariance {verb} Ledoit-Wolf, with a volatility of "
        f"{risks['peer']:.1%} a year against {risks['ledoit_wolf']:.1%}. The blend had "
        f"{risks['blend']:.1%} and equal weights {risks[None]:.1%}."
    ]


def _rewards(portfolios: Sequence[PortfolioScores]) -> list[str]:
    ratios = {
        one.estimator: one.sharpe
        for one in portfolios
        if one.strategy != "minimum_variance" and one.sharpe is not None
    }
    if not {"peer", "sample", None} <= set(ratios):
        return []
    verb = "beat" if ratios["peer"] > ratios[None] else "lost to"
    return [
        f"Mean-variance: peer estimates {verb} equal weights, with a Sharpe ratio of "
        f"{ratios['peer']:.2f} against {ratios[None]:.2f}. Sample estimates had "
        f"{ratios['sample']:.2f}. Gaps between portfolios are not tested for luck."
    ]
