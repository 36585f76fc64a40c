"""A Ray worker node as a process of its own, as `ray.cluster_utils` makes them.

`ray start --address` refuses to run while Ray is kept on loopback.
"""

import sys
import time

from ray._private.node import Node
from ray._private.parameter import RayParams

free = dict.fromkeys(("min_worker_port", "max_worker_port", "dashboard_agent_listen_port"), 0)
params = RayParams(
    gcs_address=sys.argv[1], temp_dir=sys.argv[2], num_cpus=1, num_gpus=0, object_store_memory=100 * 2**20, **free
)
node = Node(params, head=False, shutdown_at_exit=False, spawn_reaper=False)
print("ready", flush=True)
time.sleep(3 * 3600)
