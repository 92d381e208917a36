from threadpoolctl import ThreadpoolController

from lookalike.runtime.runner import compute


def test_blas_has_one_thread_until_the_last_chunk_ends():
    blas = ThreadpoolController().select(prefix="libscipy_openblas")

    def fewest(*_):
        return min(library["num_threads"] for library in blas.info())

    def outer(*_):
        return compute(fewest, None, None), fewest()

    with blas.limit(limits=2):
        assert compute(outer, None, None) == (1, 1)
        assert fewest() == 2
