# docker build -t lookalike .                       the CPU image
# docker build -t lookalike:cuda --target cuda .    adds torch and Triton; run it with --gpus all
# The cuda image needs NVIDIA driver 580 or later; with --build-arg CUDA=12, 525 or later.

FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY service service
RUN python -m venv --without-pip /opt/lookalike \
    && pip --python /opt/lookalike/bin/python install --constraint constraints.txt '.[cluster]'

# torch's wheels carry the CUDA libraries, and choose their own Triton.
FROM build AS build-cuda
ARG CUDA=13
COPY deploy/cuda-constraints.sh ./
RUN sh cuda-constraints.sh "$CUDA" < constraints.txt > cuda.txt \
    && pip --python /opt/lookalike/bin/python install --constraint cuda.txt '.[gpu]'

FROM python:3.11-slim AS runtime
ENV PATH=/opt/lookalike/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    LOOKALIKE_HOST=0.0.0.0 \
    LOOKALIKE_DATA_DIR=/data \
    LOOKALIKE_LOG_LEVEL=info \
    NUMBA_CACHE_DIR=/cache/numba \
    TRITON_CACHE_DIR=/cache/triton \
    CUDA_CACHE_PATH=/cache/cuda
RUN useradd --create-home --uid 1000 lookalike && install -d -o lookalike /data /cache
VOLUME /data /cache
EXPOSE 8000
# The port opens once the kernels are compiled, which the first start does for the host's CPU.
# http.client, unlike urllib, does not send the request to http_proxy.
HEALTHCHECK --interval=10s --start-period=180s CMD ["python", "-c", \
    "from http.client import HTTPConnection; c = HTTPConnection('127.0.0.1', 8000, timeout=5); \
    c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["lookalike"]
CMD ["serve"]

# Triton needs a C compiler at run time.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-cuda /opt/lookalike /opt/lookalike
USER 1000

FROM runtime AS cpu
COPY --from=build /opt/lookalike /opt/lookalike
USER 1000
