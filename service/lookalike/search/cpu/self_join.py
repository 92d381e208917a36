from lookalike.search.backend import Backend


def SelfJoin(backend: Backend, queries: int, k: int) -> Backend:
    return backend
