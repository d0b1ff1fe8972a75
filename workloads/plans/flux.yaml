# The measurements behind docs/flux-evaluation.md, which says how to make them again. They take
# about 45 minutes on two cores with 24 GiB of memory, and 55 GB of disk.
title: Can Parquet remain FLUX's format?

# The short runs take 18 steps, which are three whole row groups of 288. Without a
# dataset key, an evaluation measures groups of 48 as well.
evaluations:
  - name: long
    description: One epoch of 500 steps, from a dataset of 52 GB.
    arguments: >-
      -w flux_b200 --readers persistent,paged --no-microbench --verify-samples 576 --min-time 20
      dataset.num_files_train=84 train.total_training_steps=500

  - name: direct
    description: Short runs with O_DIRECT, and the capacity of the disk.
    arguments: >-
      -w flux_b200 --backends direct --readers persistent,paged --capacity --no-microbench
      --verify-samples 48 --min-time 3 train.total_training_steps=18

  - name: near
    description: Short runs from disk, from memory and from an S3 server on this host.
    arguments: >-
      -w flux_b200 --backends disk,tmpfs,s3 --readers persistent,paged --no-microbench
      --verify-samples 48 --min-time 3 train.total_training_steps=18 dataset.num_files_train=3

  - name: far
    description: Short runs from S3 with 30 ms of latency, and its capacity.
    arguments: >-
      -w flux_b200 --backends s3-30ms --readers persistent,paged --capacity --no-microbench
      --verify-samples 48 --min-time 3 --time-limit 75 train.total_training_steps=18
      dataset.num_files_train=3

  - name: far-48
    description: What row groups of 48 change there.
    arguments: >-
      -w flux_b200 --backends s3-30ms --readers persistent --no-microbench
      --verify-samples 48 --min-time 3 train.total_training_steps=18
      dataset.parquet.row_group_size=48

  - name: before
    description: The reader that opens the file again for every sample.
    arguments: >-
      -w flux_b200 --readers reopen --no-microbench --verify-samples 48 --time-limit 60
      dataset.num_files_train=3

  - name: dlrm
    description: MLPerf Storage's other Parquet workload.
    arguments: >-
      -w dlrm_b200 --readers persistent,paged --no-microbench --verify-samples 24576 --min-time 3
      dataset.num_files_train=1
