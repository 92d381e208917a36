"""What one would otherwise use on a CPU, on all cores. Each builds once and returns its search."""

import faiss
import numpy as np
import torch
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from lookalike.runtime import threads


def faiss_flat(rows, manhattan):
    index = faiss.IndexFlat(rows.shape[1], faiss.METRIC_L1 if manhattan else faiss.METRIC_L2)
    index.add(rows.astype(np.float32))

    def one(query, k, hi):
        only = faiss.SearchParameters(sel=faiss.IDSelectorRange(0, int(hi)))
        return index.search(query[None], k, params=only)[1]

    def search(queries, k, hi=None):
        queries = queries.astype(np.float32)
        if hi is None:  # By default, FAISS shuns BLAS for some batches that gain by it.
            faiss.cvar.distance_compute_blas_threshold = 20 * rows.shape[1]
            return index.search(queries, k)[1]
        return np.vstack(threads.run(lambda i: one(queries[i], k, hi[i]), range(len(queries))))

    return search


def faiss_panorama(rows, manhattan, levels=8):
    """An exact scan of principal components that gives up on a row as soon as it can."""
    index = faiss.index_factory(rows.shape[1], f"PCA{rows.shape[1]},FlatL2Panorama{levels}")
    index.train(rows[:: max(1, len(rows) // 50_000)].astype(np.float32))
    index.add(rows.astype(np.float32))
    return lambda queries, k: index.search(queries.astype(np.float32), k)[1]


def scikit_learn(rows, manhattan):
    model = NearestNeighbors(algorithm="brute", p=1 if manhattan else 2, n_jobs=-1).fit(rows)
    return lambda queries, k: model.kneighbors(queries, k)[1]


def kd_tree(rows, manhattan):
    tree = cKDTree(rows, balanced_tree=False)
    p = 1 if manhattan else 2
    return lambda queries, k: tree.query(queries, k, p=p, workers=-1)[1].reshape(-1, k)


def torch_matmul(rows, manhattan):
    rows = torch.from_numpy(rows).float()
    norms = rows.square().sum(1)

    def best(points, k):
        if manhattan:
            return torch.cdist(points, rows, p=1).topk(k, largest=False)[1]
        return torch.addmm(norms, points, rows.T, alpha=-2).topk(k, largest=False)[1]

    def search(queries, k):
        chunks = torch.from_numpy(queries).float().split(max(16, (1 << 22) // len(rows)))
        return torch.cat([best(points, k) for points in chunks]).numpy()

    return search


PEERS = {
    "cKDTree": kd_tree,
    "FAISS": faiss_flat,
    "Panorama": faiss_panorama,
    "scikit-learn": scikit_learn,
    "torch": torch_matmul,
}
PRUNING = ("cKDTree", "Panorama")


def suited(features, manhattan):
    """The peers, but for a k-d tree where it is hopeless and Panorama where it cannot run."""
    unsuited = {"cKDTree": features > 24, "Panorama": manhattan or features < 16}
    return {name: build for name, build in PEERS.items() if not unsuited.get(name)}
