# A Ray cluster of spot TPU VMs under an ordinary head node. It has not been run on a TPU. See docs/sweeps.md.
cluster_name: dqn-jax
max_workers: 2

provider:
  type: gcp
  region: us-west4
  availability_zone: us-west4-a
  project_id: MY_PROJECT

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it schedules, and trains nothing
    node_config:
      machineType: n2-standard-4
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 50
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts
  tpu:
    min_workers: 2
    max_workers: 2
    resources: {TPU: 4, CPU: 112}
    node_config:
      acceleratorType: v5litepod-4
      runtimeVersion: v2-alpha-tpuv5-lite
      schedulingConfig:
        spot: true
      networkConfig:
        enableExternalIps: true  # for pip
      serviceAccount:  # the account that `ray up` makes, which may write to the project's buckets
        email: ray-autoscaler-sa-v1@MY_PROJECT.iam.gserviceaccount.com
        scope: ["https://www.googleapis.com/auth/cloud-platform"]

file_mounts:
  ~/dqn_jax.tar: /tmp/dqn_jax.tar  # git archive --output=/tmp/dqn_jax.tar HEAD
  ~/setup.sh: experiments/cloud/setup.sh

setup_commands:
  - echo 'export PATH=$HOME/dqn_jax/.venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - bash ~/setup.sh cpu
  - cd ~/dqn_jax && .venv-tools/bin/uv pip install --python .venv 'ray[default]' google-api-python-client cryptography
worker_setup_commands:
  - bash ~/setup.sh tpu
  - cd ~/dqn_jax && .venv-tools/bin/uv pip install --python .venv 'ray[default]'

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
