"""An audit on workers that dask-jobqueue submits as Slurm jobs. Run it on a node that may call sbatch.

python deploy/slurm/jobqueue.py /shared/x.zarr /shared/x-audit --jobs 8
"""

import argparse
import socket

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

import dhub


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=8, help="per job")
    parser.add_argument("--memory", default="16GB", help="per job")
    parser.add_argument("--walltime", default="12:00:00")
    parser.add_argument("--queue")
    given = parser.parse_args()
    cluster = SLURMCluster(
        cores=given.cores,
        processes=1,
        memory=given.memory,
        walltime=given.walltime,
        queue=given.queue,
        scheduler_options={"host": socket.gethostname(), "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    waiting = {"dhub.wait-for-workers": given.jobs, "dhub.worker-timeout": "1h"}
    with cluster, Client(cluster), dask.config.set(waiting):
        # Unlike scale(), this replaces the jobs that end.
        cluster.adapt(minimum_jobs=given.jobs, maximum_jobs=given.jobs)
        print(dhub.audit(given.data, out=given.out))


if __name__ == "__main__":
    main()
