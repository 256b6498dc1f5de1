#!/bin/bash
# One allocation that holds the scheduler, the workers and the command:
#
#   sbatch --ntasks 8 deploy/slurm/dhub.sbatch audit /shared/x.zarr --out /shared/x-audit
#
# Submit it with the Python environment active. After pre-emption Slurm requeues it, and it resumes from --out.
#SBATCH --job-name=dhub
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

folder=$(mktemp -d "$PWD/.dhub-$SLURM_JOB_ID.XXXX")
scheduler=$folder/scheduler.json
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$folder"' EXIT

dask scheduler --host "$(hostname)" --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 \
    --scheduler-file "$scheduler" &
until [ -s "$scheduler" ]; do
    kill -0 $!
    sleep 1
done

# The scheduler and the command share the first node, so the workers leave a quarter of the memory free.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
    dask worker --scheduler-file "$scheduler" --nthreads "$SLURM_CPUS_PER_TASK" \
    --memory-limit "$((SLURM_CPUS_PER_TASK * SLURM_MEM_PER_CPU * 3 / 4))MiB" \
    --no-dashboard --dashboard-address 127.0.0.1:0 &

DASK_DHUB__WAIT_FOR_WORKERS=$SLURM_NTASKS python -m dhub "$@" --scheduler "$scheduler" --scratch "$folder"
