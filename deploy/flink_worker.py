"""Start a Beam Python worker for a TaskManager, as Beam's containers do, but without Docker."""

import argparse
import os
import threading
import time

from tokenflow.cli import startup


def main() -> None:
    startup.begin()  # it makes the imports quicker
    import grpc
    from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
    from apache_beam.runners.worker import sdk_worker_main
    from google.protobuf import json_format

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--id", required=True)
    parser.add_argument("--provision_endpoint", required=True)
    args, _ = parser.parse_known_args()
    threading.Thread(target=_die_with, args=[os.getppid()], daemon=True).start()

    with grpc.insecure_channel(args.provision_endpoint) as channel:
        service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        request = beam_provision_api_pb2.GetProvisionInfoRequest()
        info = service.GetProvisionInfo(request, metadata=[("worker_id", args.id)]).info
    os.environ |= {
        "WORKER_ID": args.id,
        "PIPELINE_OPTIONS": json_format.MessageToJson(info.pipeline_options),
        "RUNNER_CAPABILITIES": " ".join(info.runner_capabilities),
        "CONTROL_API_SERVICE_DESCRIPTOR": str(info.control_endpoint),
        "LOGGING_API_SERVICE_DESCRIPTOR": str(info.logging_endpoint),
    }
    sdk_worker_main.main([])


def _die_with(task_manager: int) -> None:
    while os.getppid() == task_manager:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    main()
