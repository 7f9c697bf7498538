#!/usr/bin/env bash
# Runs on a fresh Ubuntu VM that has ~/dqn_jax.tar. Usage: setup.sh tpu|cpu
set -euo pipefail
sudo apt-get -o DPkg::Lock::Timeout=600 update -q
sudo apt-get -o DPkg::Lock::Timeout=600 install -qy make python3-venv libegl1 libopengl0
mkdir -p ~/dqn_jax
tar xf ~/dqn_jax.tar -C ~/dqn_jax
make -C ~/dqn_jax install ACCELERATOR="$1"
