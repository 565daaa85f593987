# A Beam worker with tokenflow installed. From the root of the checkout:
#   docker build -f deploy/Dockerfile --build-arg PYTHON=3.11 --build-arg BEAM=2.78.0 \
#     --build-arg PINS="$(python deploy/pins.py)" -t IMAGE .
# All versions must be those of the machine that submits the job, so run pins.py there.
ARG PYTHON=3.11
ARG BEAM=2.78.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM
ARG PINS

COPY setup.py pyproject.toml README.md /src/
COPY tokenflow /src/tokenflow
COPY pipelines /src/pipelines
COPY transforms /src/transforms
RUN pip install --no-cache-dir "/src[dataflow,s3]" "apache-beam==${BEAM}" $PINS && rm -rf /src

# The processes of one machine share their compiled kernels.
ENV TOKENFLOW_CACHE=/tmp/tokenflow
