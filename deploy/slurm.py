"""A Slurm cluster of one node on loopback, for trying `--runner slurm`.

Usage: python deploy/slurm.py COMMAND...     It runs the command, and then stops the cluster.
It needs Debian's slurmctld, slurmd, slurm-client and munge, and changes nothing outside a
temporary folder.
"""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
CONFIG = """\
ClusterName=loopback
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=cpu Nodes=ALL Default=YES
"""


def is_installed() -> bool:
    return all(shutil.which(name, path=PATH) for name in PROGRAMS)


@contextmanager
def cluster() -> Iterator[dict[str, str]]:
    """The environment variables by which Slurm's commands find it."""
    host = socket.gethostname().partition(".")[0]
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        raise RuntimeError(f"Slurm listens at the address of {host}, which is not loopback.")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        home, config = Path(folder), Path(folder, "slurm.conf")
        environment = os.environ | {"SLURM_CONF": str(config), "PATH": PATH}
        facts = {"host": host, "ports": [_free_port(), _free_port()], "user": getpass.getuser()}
        config.write_text(CONFIG.format(home=home, **facts))
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        home.chmod(0o755)

        def start(*command: str) -> None:
            log = running.enter_context((home / "log").open("ab"))
            daemon = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=home)
            running.callback(daemon.wait)
            running.callback(daemon.terminate)

        def is_idle() -> bool:
            states = subprocess.run(["sinfo", "-ho%T"], env=environment, capture_output=True)
            return states.stdout.strip() == b"idle"

        files = (f"--{name}-file={home / name}" for name in ("key", "pid", "seed"))
        start("munged", "--foreground", f"--socket={home}/munge", *files)
        deadline = time.monotonic() + 60
        for is_ready, then in (((home / "munge").exists, ("slurmctld", "slurmd")), (is_idle, ())):
            while not is_ready():
                if time.monotonic() > deadline:
                    raise RuntimeError(f"Slurm did not start:\n{(home / 'log').read_text()}")
                time.sleep(0.2)
            for program in then:
                start(program, "-D")
        yield {"SLURM_CONF": str(config)}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


if __name__ == "__main__":
    with cluster() as variables:
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | variables).returncode)
