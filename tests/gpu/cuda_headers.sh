#!/bin/sh
# Puts the headers of CUDA's libraries, which phi's GPU headers include, in a folder.
# conda-forge has them apart (5 MB); PyPI only with the libraries (over 1 GB).
set -eu
folder=$1
[ -e "$folder/cudnn.h" ] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if ! { command -v micromamba >/dev/null &&
  micromamba create -q -y -p "$work/env" -c conda-forge --no-deps cuda-version=13.0 \
    libcublas-dev libcudnn-dev libcufft-dev libcurand-dev libcusolver-dev libcusparse-dev; }; then
  "${PYTHON:-python3}" -m pip install -q --no-deps --target "$work/wheels" \
    nvidia-cublas==13.0.2.14 nvidia-cudnn-cu13==9.29.0.40 nvidia-cufft==12.0.0.61 \
    nvidia-curand==10.4.0.35 nvidia-cusolver==12.0.9.81 nvidia-cusparse==12.6.3.3
fi
mkdir -p "$folder"
find "$work" -path '*/include/*.h' -exec cp -L {} "$folder" \;
