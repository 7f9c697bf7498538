#!/usr/bin/env bash
# From nothing to a finished sweep on a spot Cloud TPU VM. It has not been run on a TPU.
#
#   gcloud config set project MY_PROJECT
#   experiments/cloud/spot_tpu_sweep.sh MY_BUCKET --flagfile=breakout.flags --seeds=0-7 --grid=double=true,false
#
# Run it from the clone's root; it ships the last commit. After a preemption it asks for a new VM, where the runs
# resume from the bucket. The VM is deleted when the script ends. The bucket stays.
set -euo pipefail
bucket=${1:?Name a bucket, then the flags of the sweep}
shift
name=${NAME:-dqn-jax}
zone=${ZONE:-us-west4-a}
accelerator=${TPU_TYPE:-v5litepod-8}
runtime=${RUNTIME:-v2-alpha-tpuv5-lite}
sweep=$(printf '%q ' .venv/bin/python -m dqn_jax.sweep "--workdir=gs://$bucket/$name" "$@")

request() { gcloud compute tpus queued-resources "$1" "$name" --zone="$zone" "${@:2}"; }
state() { request describe --format='value(state.state)'; }
on_vm() { gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --command="$1"; }

gcloud services enable tpu.googleapis.com
gcloud storage buckets describe "gs://$bucket" >/dev/null 2>&1 ||
  gcloud storage buckets create "gs://$bucket" --location="${zone%-*}"
scratch=$(mktemp -d)
git archive --output="$scratch/dqn_jax.tar" HEAD

while true; do
  request create --node-id="$name" --accelerator-type="$accelerator" --runtime-version="$runtime" --spot \
    --scopes=https://www.googleapis.com/auth/cloud-platform
  trap 'request delete --force --quiet' EXIT
  until [[ $(state) =~ ^(ACTIVE|FAILED|SUSPENDED)$ ]]; do sleep 30; done
  if [[ $(state) == FAILED ]]; then
    request describe
    exit 1
  fi

  status=0
  gcloud compute tpus tpu-vm scp "$scratch/dqn_jax.tar" experiments/cloud/setup.sh "$name:" --zone="$zone" &&
    on_vm "bash setup.sh tpu && cd dqn_jax && $sweep" || status=$?
  [[ $status == 0 ]] && exit 0
  sleep 120 # a preemption takes a while to show
  [[ $(state) == ACTIVE ]] && exit "$status" # the VM is fine, so the sweep itself failed
  request delete --force --quiet
  trap - EXIT
done
