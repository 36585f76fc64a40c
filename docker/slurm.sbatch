#!/usr/bin/env bash
# With posesweep's environment active, in a folder that every node sees:
#   posesweep weights market
#   sbatch docker/slurm.sbatch sweep market data=/shared/market name=first
#SBATCH --job-name=posesweep
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -euo pipefail

# The workspace holds the ledger (a journal file) and the checkpoints. SQLite is unsafe on NFS, so without an MLflow
# server the runs wait in the workspace until `posesweep ui` delivers them.
[[ -n ${MLFLOW_TRACKING_URI:-} ]] || export POSESWEEP_TRACKING=later
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
port=$((20000 + SLURM_JOB_ID % 10000))
address=$SLURMD_NODENAME:$port

# A head without this file asks the cloud metadata addresses where it is.
head_home=$(mktemp -d /tmp/ps-XXXXXX)
echo '{}' >"$head_home/ray_bootstrap_config.yaml"
trap 'jobs -p | xargs -r kill; wait; rm -rf "$head_home"' EXIT
HOME=$head_home ray start --block --head --port="$port" --include-dashboard=false --temp-dir="$head_home" &
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" ray start --block --address="$address" &
fi

export RAY_ADDRESS=$address
timeout 600 python - <<'PYTHON'
import os, time, ray
ray.init()
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
PYTHON

# The same command continues the study, so a requeued job needs nothing else.
posesweep "$@" &
driver=$!
signalled=false
trap 'signalled=true; kill -TERM "$driver"' TERM
status=0
wait "$driver" || status=$?
if $signalled; then
  status=0
  wait "$driver" || status=$?  # The signal ended the first wait, not the driver, which is saving its trials.
  ((status == 0)) || scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
