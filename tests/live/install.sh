#!/bin/sh
# Installs a real model server and a real model into .tools/live, for `make test-live`:
# conda-forge's llama.cpp, and Hugging Face's SmolLM2-360M-Instruct (Apache-2.0, 720 MB).
set -eu

home=.tools/live
mkdir -p "$home"

if [ ! -x "$home/llama/bin/llama-server" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "install.sh: llama.cpp is installed with micromamba; put it on the PATH" >&2
        exit 1
    fi
    micromamba create -q -y -p "$PWD/$home/llama" -c conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f "$home/model.gguf" ]; then
    python3 -m venv --clear "$home/converter"
    "$home/converter/bin/pip" install -q gguf==0.19.0 huggingface_hub==2.8.0
    HF_HOME=$home/converter/hub "$home/converter/bin/python" tests/live/convert.py \
        HuggingFaceTB/SmolLM2-360M-Instruct "$home/model.part"
    mv "$home/model.part" "$home/model.gguf"
    rm -r "$home/converter"
fi
