"""What runs the work: the thread pool, the cache, compiled kernels, and runners of long jobs."""
