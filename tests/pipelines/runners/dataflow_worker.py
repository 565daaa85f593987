"""Run a submitted job graph in this process, with tokenflow taken from the submitted wheel."""

import sys

sys.path.insert(0, sys.argv[2])


def main(graph, packages):
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.portability import python_urns
    from apache_beam.portability.api import beam_runner_api_pb2
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    import tokenflow.pipelines.runners
    from tokenflow import storage

    assert tokenflow.pipelines.runners.__file__.startswith(packages)
    pipeline = beam_runner_api_pb2.Pipeline.FromString(storage.read(graph))
    for environment in pipeline.components.environments.values():
        environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
    FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([])).wait_until_finish()


main(*sys.argv[1:])
