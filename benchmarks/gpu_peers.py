"""What one would otherwise use on a GPU. Each takes and returns host arrays; none is exact."""

from importlib.util import find_spec

import numpy as np
import torch


class PlainTorch:
    """Matmul in TF32, mask and topk. With ranges, queries are sorted so that a chunk multiplies
    only the rows that it needs and masks only its ragged edge."""

    def __init__(self, rows, scores_at_once=1 << 30):
        self.rows = torch.from_numpy(rows).cuda().float()
        self.norms = self.rows.square().sum(1)
        self.numbers = torch.arange(len(rows), device="cuda")
        self.step = max(1, scores_at_once // len(rows))

    def search(self, queries, k, hi):
        torch.backends.cuda.matmul.allow_tf32 = True
        order = None if hi is None or len(hi) == 1 else np.argsort(hi)
        if order is not None:
            queries, hi = queries[order], hi[order]
            ends = torch.from_numpy(hi).cuda()
        points, found = torch.from_numpy(queries.astype(np.float32)).cuda(), []
        for start in range(0, len(queries), self.step):
            part = slice(start, start + self.step)
            first, last = (len(self.rows),) * 2 if hi is None else hi[part][[0, -1]]
            if first < last:  # Aligned sizes get cuBLAS's faster kernels.
                last = min(len(self.rows), -(-last // 64) * 64)
            scores = torch.addmm(self.norms[:last], points[part], self.rows[:last].T, alpha=-2)
            if first < last:
                late = self.numbers[first:last] >= ends[part, None]
                scores[:, first:].masked_fill_(late, torch.inf)
            found.append(scores.topk(k, largest=False))
        _, rows = (torch.cat(each).cpu().numpy() for each in zip(*found, strict=True))
        return rows if order is None else rows[np.argsort(order)]


def without_ranges(rows):
    """FAISS GPU and cuVS, where installed: neither takes a range per query."""
    peers = {}
    if find_spec("faiss"):
        import faiss

        if faiss.get_num_gpus():
            index = faiss.index_cpu_to_all_gpus(faiss.IndexFlatL2(rows.shape[1]), ngpu=1)
            index.add(rows.astype(np.float32))
            peers["faiss"] = lambda queries, k: index.search(queries.astype(np.float32), k)[1]
    if find_spec("cuvs"):
        from cuvs.neighbors import brute_force

        built = brute_force.build(torch.from_numpy(rows).cuda().float())
        peers["cuvs"] = lambda queries, k: brute_force.search(
            built, torch.from_numpy(queries).cuda().float(), k
        )[1].copy_to_host()
    return peers
