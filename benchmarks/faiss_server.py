"""The peer of Lookalike's server: FAISS behind a bare FastAPI route, on rows from a .npy file."""

import json
import socket
import sys

import faiss
import fastapi
import numpy as np
import uvicorn
from starlette.concurrency import run_in_threadpool

rows = np.load(sys.argv[1]).astype(np.float32)
index, app = faiss.IndexFlatL2(rows.shape[1]), fastapi.FastAPI()
index.add(rows)


@app.post("/")
async def search(request: fastapi.Request):
    queries = np.array(json.loads(await request.body())["queries"], np.float32)
    _, found = await run_in_threadpool(index.search, queries, 50)
    return fastapi.Response(json.dumps(found.tolist()))


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
