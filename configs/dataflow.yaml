# Train and encode on Google Cloud Dataflow. Put in your own project and bucket, then:
#   tokenflow run configs/dataflow.yaml --estimate
#   tokenflow run configs/dataflow.yaml
inputs: gs://my-bucket/corpus
output: gs://my-bucket/out
vocab_size: 50304
max_chunks: 20M # the merge loop then fits in one worker's memory

runner: DataflowRunner
beam_options:
  project: my-project
  region: us-central1
  temp_location: gs://my-bucket/temp
  machine_type: n2-highmem-4
  max_num_workers: 16
  # With an image from deploy/Dockerfile, workers install nothing when they start.
  # sdk_container_image: us-docker.pkg.dev/my-project/images/tokenflow:1
