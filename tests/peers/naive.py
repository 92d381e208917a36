"""Peers by the book: Python loops, exact fractions for ranks, and full matrices."""

import statistics
from fractions import Fraction

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import preprocessing

SCALERS = {
    "standard": preprocessing.StandardScaler,
    "robust": preprocessing.RobustScaler,
    "minmax": preprocessing.MinMaxScaler,
    "none": preprocessing.FunctionTransformer,
}


class Naive:
    def __init__(self, frame, spec):
        self.spec, self.times = spec, sorted(set(frame["time"]))
        self.rows = {
            (row["entity"], self.times.index(row["time"])): row for row in frame.to_dicts()
        }

    def entities(self, period):
        return sorted(entity for entity, at in self.rows if at == period)

    def returns(self, entity, first, last):
        """By the period in which they ended."""
        delay = self.spec["returns_timing"] == "forward"
        ends = range(first, min(last + 1, len(self.times)))
        cells = {end: self.rows.get((entity, end - delay), {}).get("return") for end in ends}
        return {end: cell for end, cell in cells.items() if cell is not None}

    def histories(self, period):
        """Of the entities that have enough."""
        first = period - self.spec["window"] + 1
        found = {entity: self.returns(entity, first, period) for entity in self.entities(period)}
        return {name: past for name, past in found.items() if len(past) >= self.spec["min_periods"]}

    def feature(self, entity, period, name):
        earlier = [at for at in range(period + 1) if (entity, at) in self.rows]
        lag = self.spec.get("lags", {}).get(name, 0)
        return self.rows[entity, earlier[-1 - lag]][name] if lag < len(earlier) else None

    def scaled(self, period, name):
        cells = [self.feature(entity, period, name) for entity in self.entities(period)]
        known, scaler = [c for c in cells if c is not None], self.spec.get("scaler", "rank")
        if scaler != "rank":
            known = cells = [statistics.median(known) if c is None else c for c in cells]
        if scaler in SCALERS:
            return SCALERS[scaler]().fit_transform(np.array(cells)[:, None])[:, 0]
        return [
            Fraction(1, 2)
            if cell is None
            else Fraction(sum((x < cell) + (x <= cell) for x in known), 2 * len(known))
            for cell in cells
        ]

    def distances(self, period):
        points = np.array([self.scaled(period, name) for name in self.spec["features"]]).T
        weights = np.array(self.spec.get("feature_weights", [1] * points.shape[1]))
        gaps, metric = (points[:, None] - points) * weights, self.spec.get("metric", "euclidean")
        if metric == "euclidean":
            return np.sqrt((gaps**2).sum(axis=2).astype(float))
        if metric == "manhattan":
            return abs(gaps).sum(axis=2).astype(float)
        points, gaps = points.astype(float), gaps.astype(float)
        if metric == "cosine":
            return cdist(points * weights, points * weights, "cosine")
        matrix = self.spec.get("matrix") or np.linalg.pinv(np.cov(points.T, bias=True))
        return np.sqrt(np.einsum("ijf,fg,ijg->ij", gaps, matrix, gaps))

    def peers(self, period):
        """(distance, peer) pairs, of the entities that have k."""
        names, known, found = self.entities(period), self.histories(period), {}
        within = self.spec.get("within")
        group = {name: self.rows[name, period][within] if within else 0 for name in names}
        for name, distances in zip(names, self.distances(period), strict=True):
            near = sorted(
                (distance, other)
                for distance, other in zip(distances, names, strict=True)
                if other != name and other in known and group[other] == group[name]
            )
            if group[name] is not None and len(near) >= self.spec["k"]:
                found[name] = near[: self.spec["k"]]
        return found

    def estimates(self, period, statistic):
        """Own estimates and peer estimates, by entity."""
        own = {name: statistic(past.values()) for name, past in self.histories(period).items()}
        weight, peer = self.spec.get("own_weight", 0), {}
        for name, near in self.peers(period).items():
            average = statistics.mean(own[other] for _, other in near)
            peer[name] = (1 - weight) * average + weight * own.get(name, average)
        return own, peer

    def covariances(self, period):
        """The entities that have peers, and their matrices by estimator."""
        known, peers = self.histories(period), self.peers(period)
        sample = covariance(known.values())
        a = np.array([[(o in [p for _, p in near]) for o in known] for near in peers.values()])
        a = a / self.spec["k"]
        pairs = zip(peers, a, strict=True)
        itself = np.array([[o == n for o in known] if n in known else row for n, row in pairs])
        peer, own = (averaged(sample, weights.astype(float)) for weights in (a, itself))
        peer += self.spec.get("own_weight", 0) * (own - peer)
        ratios = np.sqrt(np.diag(own) / np.diag(peer))
        blend = (own + peer * np.outer(ratios, ratios)) / 2
        return list(peers), {"peer": peer, "blend": blend, "sample": own}

    def errors(self, period, horizon):
        """By moment, rows of: the peers' error, then own history's, the grand mean's and zero's."""
        known, peers = self.histories(period), self.peers(period)
        later = {n: self.returns(n, period + 1, period + horizon) for n in peers if n in known}
        errors = {}
        for moment, statistic, least in (
            ("mean", statistics.mean, 1),
            ("volatility", statistics.stdev, 2),
        ):
            own, peer = self.estimates(period, statistic)
            grand = statistics.mean(own.values())
            errors[moment] = [
                statistic(real.values()) - np.array([peer[name], own[name], grand, 0])
                for name, real in later.items()
                if len(real) >= least
            ]
        names, matrices = self.covariances(period)
        scored = [name for name, real in later.items() if len(real) > 1]
        real, places = covariance(later[name] for name in scored), [*map(names.index, scored)]
        grand = covariance(known.values())[np.triu_indices(len(known), 1)].mean()
        peer, own = (matrices[name][np.ix_(places, places)] for name in ("peer", "sample"))
        errors["covariance"] = [
            real[i, j] - np.array([peer[i, j], own[i, j], grand, 0])
            for i, j in zip(*np.triu_indices(len(scored), 1), strict=True)
        ]
        return errors


def averaged(sample, weights):
    matrix = weights @ sample @ weights.T
    np.fill_diagonal(matrix, weights @ np.diag(sample))
    return matrix


def covariance(histories):
    scaled = []
    for past in histories:
        mean = sum(past.values()) / len(past)
        scaled.append({end: (r - mean) / (len(past) - 1) ** 0.5 for end, r in past.items()})
    return np.array([[sum(a[end] * b.get(end, 0) for end in a) for b in scaled] for a in scaled])
