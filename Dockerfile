# docker build -t lookalike .                       the CPU image
# docker build -t lookalike:cuda --target cuda .    adds torch and Triton; run it with --gpus all

FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1 \
    LOOKALIKE_HOST=0.0.0.0 \
    LOOKALIKE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/cache/numba \
    TRITON_CACHE_DIR=/cache/triton
RUN useradd --create-home --uid 1000 lookalike && install -d -o lookalike /data /cache
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN pip install --constraint constraints.txt '.[demo]'
VOLUME /data /cache
EXPOSE 8000
# The first start compiles the search kernels for the host's CPU.
HEALTHCHECK --start-period=120s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
ENTRYPOINT ["lookalike"]
CMD ["serve"]

# torch's wheels carry the CUDA libraries and choose their Triton, which needs a C compiler.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN grep -v '^triton==' constraints.txt > constraints-cuda.txt \
    && pip install --constraint constraints-cuda.txt '.[gpu]'
USER lookalike

FROM base AS cpu
USER lookalike
