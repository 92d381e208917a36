"""The engines that run on the CPU: the vector kernel, with its scan and tree, and FAISS."""
