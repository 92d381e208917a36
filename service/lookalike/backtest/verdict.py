"""Scores to a verdict in plain words."""

from collections.abc import Iterable, Sequence

from lookalike.report.words import benchmark_name, joined, outcome_name
from lookalike.specs.backtests import BacktestResult, BacktestScores, Scores, Verdict
from lookalike.stats.comparison import LEVEL, Standing, standing

# Skill is beating the constant forecasts by more than luck, and not losing to persistence: on a
# random walk's level, nearly anything beats the mean.
_CONSTANT = ("mean", "zero")
_NAIVE = (*_CONSTANT, "persistence")
_LUCKY_T = 2
_EXACT = 0.1  # of the best naive benchmark's RMSE; a logarithm or rounding leaves a little error
_LEAK = "A leak, not skill: the features give the target away."
_LEAK_ADVICE = (
    "A straight line through the features fits the outcomes almost exactly, as no market allows. "
    "Look for a feature that was computed from the target or from later data, and lag or remove it."
)


def has_skill(scores: Scores) -> bool:
    proven = all(key in _with(scores, "win") for key in _CONSTANT if key in scores.r2_os)
    return proven and "persistence" not in _winners(scores)


def verdict(result: BacktestScores) -> Verdict:
    if _leaks(result):
        return Verdict(skill=False, leak=True, headline=_LEAK, findings=[_LEAK_ADVICE])
    ranges = _ranges(result)
    findings = [
        _against_the_mean(result),
        *_against_the_rest(result),
        *([ranges] if ranges else []),
        *_calibration(result),
        *_ranking(result),
        *_tuning(result),
        *_gaps(result),
    ]
    return Verdict(
        skill=has_skill(result), headline=_headline(result), findings=findings, range=ranges
    )


def overall(results: Sequence[BacktestResult]) -> Verdict:
    """Of several outcomes. With so many tests, each must pass at that much lower a level."""
    count, leak = len(results), any(one.verdict.leak for one in results)
    skilled = [
        outcome_name(one)
        for one in results
        if one.verdict.skill and count * (one.p_value["mean"] or 0) < LEVEL
    ]
    headline = (
        f"No evidence of skill on any of the {count} outcomes, given that so many were tried."
    )
    if skilled:
        headline = f"Evidence of skill on {len(skilled)} of {count} outcomes: {joined(skilled)}."
    return Verdict(
        skill=bool(skilled) and not leak,
        leak=leak,
        headline=_LEAK if leak else headline,
        findings=[f"{outcome_name(one)}: {one.verdict.headline}" for one in results],
    )


def _with(scores: Scores, *standings: Standing) -> list[str]:
    """The benchmarks against which the model stands so."""
    return [k for k, r2 in scores.r2_os.items() if standing(r2, scores.p_value[k]) in standings]


def _winners(scores: Scores) -> list[str]:
    """The benchmarks that did at least as well, best first. R2 is None against a perfect one."""
    r2 = {key: -float("inf") if value is None else value for key, value in scores.r2_os.items()}
    return sorted(_with(scores, "tie", "loss"), key=r2.__getitem__)


def _headline(result: BacktestScores) -> str:
    winners, unproven = _winners(result), _with(result, "lead")
    if not has_skill(result):
        ordered = result.panel and (result.panel.rank_ic_t or 0) >= _LUCKY_T
        aside = " Its ordering of the entities does look better than luck." if ordered else ""
        return f"No evidence of skill: {_shortfall(result)}.{aside}"
    if winners:
        return f"Evidence of skill, but {_listed(winners, result)} did as well or better."
    if unproven:
        return f"Evidence of skill, but the lead over {_listed(unproven, result)} could be luck."
    return "Evidence of skill: the model beat every benchmark."


def _kept_to_the_mean(result: BacktestScores) -> bool:
    return result.trust == 0 and result.r2_os["mean"] == 0


def _shortfall(result: BacktestScores) -> str:
    if _kept_to_the_mean(result):
        return "the analogues never earned any trust"
    if naive := [key for key in _winners(result) if key in _NAIVE]:
        return f"{_listed(naive, result)} did as well or better"
    unproven = _listed([key for key in _with(result, "lead") if key in _CONSTANT], result)
    if result.p_value["mean"] is None:
        return f"the period is too short to test the lead over {unproven}"
    return f"the lead over {unproven} could be luck"


def _against_the_mean(result: BacktestScores) -> str:
    loss = "squared error" if result.task == "regression" else "Brier score"
    mean, r2 = benchmark_name("mean", result.task), result.r2_os["mean"]
    if r2 is None:
        return f"Over {result.rows:,} forecasts there was no error of {mean} to improve on."
    if _kept_to_the_mean(result):
        return f"In all {result.rows:,} forecasts it kept to {mean}, having no cause to leave it."
    return (
        f"Over {result.rows:,} forecasts, the model's {loss} was {abs(r2):.1%} "
        f"{'below' if r2 > 0 else 'above'} that of {mean} ({_p(result.p_value['mean'])})."
    )


def _against_the_rest(result: BacktestScores) -> Iterable[str]:
    erred = result.rmse or result.brier  # and so lost to a benchmark that never did
    ties = [key for key in _with(result, "tie") if result.r2_os[key] is not None or not erred]
    parts = [
        text.format(_listed(keys, result))
        for text, keys in (
            ("lost to {}", [key for key in _winners(result) if key not in ties]),
            ("tied with {}", ties),
            ("beat {} by more than luck", _with(result, "win")),
            ("led {} by no more than luck could give", _with(result, "lead")),
        )
        if keys
    ]
    yield f"It {'; it '.join(parts)}."


def _leaks(result: BacktestScores) -> bool:
    line = result.benchmarks.get("least_squares")
    if line is None or line.rmse is None:
        return False
    return line.rmse < _EXACT * min(result.benchmarks[key].rmse or 0 for key in _NAIVE)


def _ranges(result: BacktestScores) -> str | None:
    """Its own verdict: a range can hold though the mean has no skill."""
    tests, levels = result.coverage_p_value, result.spec.quantiles
    if not tests or not result.coverage:
        return None
    low, plain = str(min(levels)), result.method == "plain"
    said = f"{result.coverage[low]:.1%} fell at or below the {100 * min(levels):.4g}% quantile"
    if result.band_coverage is None:
        said = f"Of the outcomes, {said}"
    else:
        width = f"{100 * (max(levels) - min(levels)):.4g}%"
        name = f"The analogues' {width} spread" if plain else f"Its {width} range"
        said = f"{name} held {result.band_coverage:.1%} of the outcomes, and {said}"
    p_values = [p for key in (low, "band") if (p := tests.get(key)) is not None]
    if not p_values:
        return f"{said}; the period is too short to test that."
    p_value = min(1.0, len(p_values) * min(p_values))  # Bonferroni's correction
    how = "further off than luck would give" if p_value < LEVEL else "as stated, within luck"
    return f"{said}: {how} ({_p(p_value)})."


def _calibration(result: BacktestScores) -> Iterable[str]:
    if result.trust:
        yield f"Its trust in the analogues, over the baseline, averaged {result.trust:.0%}."
    if result.accuracy is not None:
        yield (
            f"It named the right class {result.accuracy:.1%} of the time, and the majority class "
            f"was right {result.benchmarks['majority'].accuracy:.1%}."
        )
    if result.method == "plain" and result.effective_k < result.k / 2:
        yield (
            f"Its {result.k} neighbours were worth {result.effective_k:.1f} independent ones "
            "on average, since their labels overlap or their weights differ."
        )


def _ranking(result: BacktestScores) -> Iterable[str]:
    if (panel := result.panel) and panel.rank_ic is not None and panel.rank_ic_t is not None:
        size = "within" if abs(panel.rank_ic_t) < _LUCKY_T else "beyond"
        yield (
            f"Its ordering of the entities had a rank correlation of {panel.rank_ic:+.3f} with "
            f"their outcomes (t = {panel.rank_ic_t:.1f}), which is {size} what luck usually gives."
        )


def _tuning(result: BacktestScores) -> Iterable[str]:
    tuned, candidates = result.tuned, result.candidates
    if tuned and candidates and tuned.r2_os["mean"] is not None:
        yield (
            f"Choosing among {len(candidates)} candidates at each cutoff scored "
            f"{tuned.r2_os['mean']:+.3f} against {benchmark_name('mean', result.task)} "
            f"({_p(tuned.p_value['mean'])}), which is {'' if has_skill(tuned) else 'no '}evidence "
            f"of skill. The best in hindsight scored {candidates[0].r2_os:+.3f}."
        )


def _gaps(result: BacktestScores) -> Iterable[str]:
    if result.rows_unanswered:
        yield (
            f"Labelled rows that got no forecast, for lack of a feature or of neighbours, are not "
            f"scored: {result.rows_unanswered:,}."
        )


def _listed(keys: list[str], result: BacktestScores) -> str:
    return joined([benchmark_name(key, result.task) for key in keys])


def _p(value: float | None) -> str:
    if value is None:
        return "too few independent periods for a test"
    return "p < 0.001" if value < 0.001 else "p > 0.999" if value > 0.999 else f"p = {value:.3f}"
