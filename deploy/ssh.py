"""An audit on machines that you reach by SSH. Needs asyncssh, and the same Python path and files on each.

python deploy/ssh.py /shared/x.zarr /shared/x-audit node1 node2 node3

The first host also runs the scheduler. For one machine, `dhub audit --workers N` needs no script.
"""

import argparse

from distributed import Client, SSHCluster

import dhub


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("hosts", nargs="+")
    given = parser.parse_args()
    first, private = given.hosts[0], {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = SSHCluster([first, *given.hosts], scheduler_options={"host": first, **private}, worker_options=private)
    with cluster, Client(cluster):
        print(dhub.audit(given.data, out=given.out))


if __name__ == "__main__":
    main()
