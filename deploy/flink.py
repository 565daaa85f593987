"""Start or stop a Flink cluster on this machine: two TaskManagers, on loopback, without Docker.

Needs JDK 17, and Maven the first time. `start` prints the flags that send a job there.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
import venv
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tokenflow", "flink")
HOST = "127.0.0.1"
TASK_MANAGERS = 2

# Python does the work and Flink only deals it out, so the JVMs are tuned to be small and to start.
JAVA = [
    "java",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    *(
        f"--add-opens=java.base/java.{package}=ALL-UNNAMED"
        for package in ("io", "lang", "net", "nio", "time", "util", "util.concurrent.atomic")
    ),
]
SETTINGS = {
    "jobmanager.rpc.address": HOST,
    "jobmanager.bind-host": HOST,
    "rest.address": HOST,
    "rest.bind-address": HOST,
    "taskmanager.host": HOST,
    "taskmanager.bind-host": HOST,
    # Jobs use both TaskManagers, yet fit on one when the other is lost.
    "taskmanager.numberOfTaskSlots": 2,
    "taskmanager.load-balance.mode": "SLOTS",
    # Flink's own start-up scripts would derive these.
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "384m",
    "taskmanager.memory.managed.size": "128m",
    "taskmanager.memory.network.min": "64m",
    "taskmanager.memory.network.max": "64m",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.task.off-heap.size": "128m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
    # At Flink's 512 for each exchange, a graph of many stages runs out of network buffers.
    "taskmanager.network.sort-shuffle.min-buffers": 32,
    # Beam is on the class path: loading it again for each job would take seconds.
    "classloader.resolve-order": "parent-first",
    # Flink's default is to give up on a batch job when it loses a TaskManager.
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 3,
    "restart-strategy.fixed-delay.delay": "5s",
    "heartbeat.interval": 2000,
}


def start(home: Path, rest_port: int, job_port: int) -> list[str]:
    """Start the cluster, with its logs and state in `home`. Port 0 means any free one."""
    if _running(home):
        sys.exit(f"A cluster is already running in {home}. Stop it first.")
    if not shutil.which("java"):
        sys.exit("Flink needs Java 17 on the PATH.")
    jars = _fetch_jars()
    for folder in ("worker", "logs", "tmp"):
        shutil.rmtree(home / folder, ignore_errors=True)
        (home / folder).mkdir(parents=True)
    _install_worker(home / "worker")
    rest_port, job_port = _free(rest_port), _free(job_port)
    ports = {"rest.port": rest_port, "jobmanager.rpc.port": _free(0)}
    (home / "config.yaml").write_text(
        "".join(f"{key}: {value}\n" for key, value in (SETTINGS | ports).items())
    )

    flink, config = "org.apache.flink.runtime", f"--configDir={home}"
    commands = {
        "jobmanager": [f"{flink}.entrypoint.StandaloneSessionClusterEntrypoint", config],
        "jobserver": [
            "org.apache.beam.runners.flink.FlinkJobServerDriver",
            *("--flink-master", f"{HOST}:{rest_port}", "--flink-conf-dir", str(home)),
            *("--job-host", HOST, "--job-port", str(job_port)),
            *("--artifact-port", "0", "--artifacts-dir", str(home / "tmp" / "artifacts")),
            *("--expansion-port", "-1"),
        ],
    }
    for number in range(TASK_MANAGERS):
        commands[f"taskmanager-{number}"] = [f"{flink}.taskexecutor.TaskManagerRunner", config]
    try:
        for name, command in commands.items():
            _launch(home, name, ["-cp", f"{jars}/*", "OnLoopback", *command])
        _await(home, len(commands), lambda: _is_ready(rest_port, job_port))
    except BaseException:
        stop(home)
        raise
    return [
        "--runner=FlinkRunner",
        f"--job_endpoint={HOST}:{job_port}",
        "--environment_type=PROCESS",
        "--environment_options=process_command=beam-worker",
        f"--parallelism={TASK_MANAGERS}",
    ]


def stop(home: Path) -> None:
    processes = _running(home)
    for process in list(processes):
        with suppress(psutil.NoSuchProcess):
            processes += process.children(recursive=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for record in home.glob("*.pid"):
        record.unlink()
    shutil.rmtree(home / "tmp", ignore_errors=True)


def _fetch_jars() -> Path:
    pom, launcher = HERE / "pom.xml", HERE / "OnLoopback.java"
    recipe = hashlib.sha256(pom.read_bytes() + launcher.read_bytes())
    jars = CACHE / f"jars-{recipe.hexdigest()[:12]}"
    if not jars.is_dir():
        if not (shutil.which("mvn") and shutil.which("javac")):
            sys.exit("Fetching Flink needs Maven and a JDK: `mvn` and `javac` on the PATH.")
        print("Fetching Flink and Beam's job server.", file=sys.stderr)
        draft = jars.with_suffix(f".{os.getpid()}")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
        subprocess.run(["mvn", "-B", "-q", "-f", pom, *goal], check=True, stdout=sys.stderr)
        subprocess.run(["javac", "-d", draft, launcher], check=True)
        subprocess.run(["jar", "cf", "launcher.jar", "OnLoopback.class"], check=True, cwd=draft)
        draft.rename(jars)
    return jars


def _install_worker(folder: Path) -> None:
    """Install the checkout's wheel where workers run. They never see the checkout itself."""
    venv.create(folder, symlinks=True, with_pip=True)
    python, source = folder / "bin" / "python", folder / "source"
    # Built from a copy, since setuptools would pack whatever an earlier build left behind.
    for name in ("tokenflow", "pipelines", "transforms"):
        shutil.copytree(HERE.parent / name, source / name, symlinks=True)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(HERE.parent / name, source)
    pip = [python, "-I", "-m", "pip", "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", source], check=True, stdout=sys.stderr)
    shutil.rmtree(source)

    # Workers need the very libraries that the driver has, so they borrow them.
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    worker = shutil.copy(HERE / "flink_worker.py", folder)
    launcher = folder / "bin" / "beam-worker"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([str(python), "-I", worker])} "$@"\n')
    launcher.chmod(0o755)


def _launch(home: Path, name: str, arguments: list[str]) -> None:
    environment = os.environ | {
        "PATH": f"{home / 'worker' / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "NO_GCE_CHECK": "true",  # Beam's jars would otherwise look for Google's metadata server
        "no_proxy": f"localhost,{HOST},{os.environ.get('no_proxy', '')}",
    }
    with (home / "logs" / f"{name}.log").open("wb") as log:
        process = psutil.Popen(
            [*JAVA, f"-Djava.io.tmpdir={home / 'tmp'}", *arguments],
            cwd=home / "tmp",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (home / f"{name}.pid").write_text(str(process.pid))


def _running(home: Path) -> list[psutil.Process]:
    processes = []
    for record in home.glob("*.pid"):
        with suppress(psutil.Error):
            process = psutil.Process(int(record.read_text()))
            # After a reboot, the number may be a stranger's.
            if f"-Djava.io.tmpdir={home / 'tmp'}" in process.cmdline():
                processes.append(process)
    return processes


def _free(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as server:
            return server.getsockname()[1]
    except OSError:
        sys.exit(f"Port {port} is taken. Choose another with --rest-port or --job-port.")


def _is_ready(rest_port: int, job_port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        socket.create_connection((HOST, job_port)).close()
        with direct.open(f"http://{HOST}:{rest_port}/overview", timeout=10) as reply:
            return json.load(reply)["taskmanagers"] == TASK_MANAGERS
    except OSError:
        return False


def _await(home: Path, processes: int, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not is_ready():
        time.sleep(0.5)
        if len(_running(home)) < processes or time.monotonic() > deadline:
            sys.exit(f"Flink did not start. Its logs are in {home / 'logs'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--home", type=Path, default=CACHE / "cluster", help="for logs and state")
    parser.add_argument("--rest-port", type=int, default=8081, help="Flink's; 0 for any")
    parser.add_argument("--job-port", type=int, default=8099, help="the job server's; 0 for any")
    args = parser.parse_args()
    if args.action == "start":
        print(*start(args.home.resolve(), args.rest_port, args.job_port))
    else:
        stop(args.home.resolve())


if __name__ == "__main__":
    main()
