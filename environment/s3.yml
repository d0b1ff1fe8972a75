# The S3 server behind 'evaluate --backends s3' and the S3 tests.
dependencies:
  - seaweedfs=4.18
