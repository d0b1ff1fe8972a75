# The measurements behind docs/flux-evaluation.md, sized for under an hour on two cores with 24 GiB
# of memory and 30 GB of free disk. docs/evaluating.md describes this file.
#
#   pqfeed evaluate --plan workloads/plans/flux.yaml -o pqfeed-results/flux \
#       --markdown docs/flux-evaluation.md --force
title: Can Parquet remain FLUX's format?

projection: {accelerators_per_host: 8, hosts: 64, dataset: 2.68TB}

notes:
  - >-
    The verdict on FLUX is for the row groups of 288 that MLCommons' YAML gives, and groups of 48
    are measured beside them. persistent fetches a whole column of a row group over one connection,
    604 MB with groups of 288. Its results on S3 therefore follow from the relay's limit on a
    connection, and not from a lack of bandwidth.
  - >-
    The plan was cut to fit a small machine. The 500 steps are two epochs, with the page cache
    evicted before each. Most short runs repeat only the top rate, and reopen runs on disk only.
    Real AWS was not measured. Real DLIO is measured on disk in pqfeed's docs/dlio.md.
  - >-
    DLRM reads 40 of the 200 columns of one file of 589,824 rows, where MLPerf has 1,024 files of
    4,718,592. Its runs show that two cores and this storage cannot feed DLRM cold, and say little
    about Parquet on a larger host.

# Capacity searches take an uncertain time, so they come after the runs that decide the verdict.
evaluations:
  - name: long
    description: Two epochs of 250 steps, from a dataset of 26 GB.
    arguments: >-
      -w flux_b200 --readers persistent,paged --no-microbench
      dataset.num_files_train=42 train.epochs=2 train.total_training_steps=250

  - name: fix
    description: The reader before and after the handle fix, with the microbenchmark.
    arguments: -w flux_b200 --top-rate-repeat 3 --sweep row_group_size=288,48

  - name: s3
    description: Short runs from distant S3, and its capacity.
    arguments: >-
      -w flux_b200 --backends s3-30ms --readers persistent,paged,raw --capacity
      --top-rate-repeat 3 --no-microbench

  - name: direct
    description: Short runs with O_DIRECT, and the capacity of the disk.
    arguments: >-
      -w flux_b200 --backends direct --readers persistent,paged,raw --capacity
      --top-rate-repeat 3 --no-microbench

  - name: dlrm
    description: MLPerf Storage's other Parquet workload, on each backend.
    arguments: >-
      -w dlrm_b200 --backends disk,direct,s3-30ms --readers persistent,paged,raw
      --no-microbench --min-time 2 dataset.num_files_train=1
