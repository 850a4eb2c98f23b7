# AWS: a GPU head, and spot CPU workers that scale. Fill in the two values marked CHANGE.
# docs/cluster.md has the remaining steps.
cluster_name: agogo
auth_mode: token
max_workers: 16
idle_timeout_minutes: 5

# Ray's own security group admits SSH and the cluster's nodes, and nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 16, GPU: 1 }
    node_config:
      InstanceType: g6.4xlarge
      ImageId: &image ami-CHANGE # the Deep Learning Base GPU AMI (Ubuntu 24.04) of your region
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 150, VolumeType: gp3 }
  worker:
    min_workers: 1
    max_workers: 16
    resources: { CPU: 16 }
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: { MarketType: spot }

# `ray up` copies these from the checkout, so run it there.
file_mounts:
  ~/agogo-dist/agogo_dist: agogo_dist
  ~/agogo-dist/cluster: cluster
  ~/agogo-dist/conf: conf
  ~/agogo-dist/examples: examples
  ~/agogo-dist/.python-version: .python-version
  ~/agogo-dist/constraints.txt: constraints.txt
  ~/agogo-dist/pyproject.toml: pyproject.toml
  ~/agogo-dist/README.md: README.md
rsync_exclude: [__pycache__]

initialization_commands:
  - cloud-init status --wait || true
setup_commands:
  - bash ~/agogo-dist/cluster/install.sh
head_setup_commands:
  - pip install --quiet boto3
  # Each run is mirrored under this URI, by the name of its directory. The bucket must exist.
  - echo 'export AGOGO_MIRRORS=s3://CHANGE/agogo' >> ~/.bashrc
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
