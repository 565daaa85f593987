# Train and encode on the cluster that `python deploy/flink.py start` starts:
#   tokenflow run configs/flink.yaml
# On several machines, put the inputs and the output in a bucket or a shared folder.
inputs: corpus
output: out
vocab_size: 32768
freq_cutoff: 2

runner: FlinkRunner
beam_options:
  job_endpoint: 127.0.0.1:8099
  environment_type: PROCESS
  environment_options: process_command=beam-worker
  parallelism: 2
