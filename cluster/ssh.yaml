# Your own machines. Each needs sshd on port 22, rsync and any recent python3.
# Fill in the addresses and the login. docs/cluster.md has the remaining steps.
cluster_name: agogo
auth_mode: token

# Give addresses of a private network: Ray's ports require a token, but nothing is encrypted.
provider:
  type: local
  head_ip: 10.0.0.1
  worker_ips: [10.0.0.2, 10.0.0.3]
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/agogo # the head gets a copy, to reach the workers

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

setup_commands:
  - bash ~/agogo-dist/cluster/install.sh

# Ray's autoscaler v1 suits static hosts. It permanently drops a host that is unreachable for longer
# than AUTOSCALER_NODE_START_WAIT_S, so that timeout is 30 days.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_enable_autoscaler_v2=0 AUTOSCALER_NODE_START_WAIT_S=2592000 ray start --head --port=6379 --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
