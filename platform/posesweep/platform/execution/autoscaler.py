"""Asking Ray's autoscaler whether it could ever place a trial. Ray publishes no list of the nodes it may add."""

import time

import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from posesweep.platform.config import Resources

_SILENCE_SECONDS = 20  # An autoscaler reports every five seconds, unless it is busy launching.


def could_be_added(resources: Resources) -> bool:
    group = ray.util.placement_group([{"CPU": resources.cpus, "GPU": resources.gpus}] * resources.workers)
    client, reports, last_report = internal_kv_get_gcs_client(), set(), time.monotonic()
    try:
        while time.monotonic() - last_report < _SILENCE_SECONDS:
            state = GetClusterStatusReply.FromString(client.get_cluster_status()).autoscaling_state
            if any(group.id.hex() in request.details for request in state.infeasible_gang_resource_requests):
                return False
            if state.autoscaler_state_version not in reports:
                reports.add(state.autoscaler_state_version)
                last_report = time.monotonic()
            # The first report is older than our request, and the second may have been under way.
            if len(reports) > 2 or (len(reports) == 2 and state.pending_instance_requests) or group.wait(0.25):
                return True
        return False
    finally:
        ray.util.remove_placement_group(group)
