#!/bin/sh
# Adapts constraints.txt, on standard input, to a major version of CUDA.
# A CUDA build of torch names the one Triton that it works with, so Triton's pin must give way.
case "$1" in
    13) sed '/^triton==/d' ;;
    12) sed '/^triton==/d; s/^torch==.*/torch==2.10.0/' ;;
    *) echo "CUDA must be 12 or 13, not '$1'." >&2; exit 1 ;;
esac
