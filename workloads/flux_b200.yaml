# FLUX training on an emulated B200: 48 samples every 1.35 s.
model:
  name: flux

dataset:
  data_folder: data/flux/
  format: parquet
  compression: none
  num_files_train: 4296
  num_samples_per_file: 288
  record_length: 2164832
  parquet:
    row_group_size: 288
    columns:
      - {name: t5_encodings, dtype: float32, size: 524328}
      - {name: clip_encodings, dtype: float32, size: 409}
      - {name: mean, dtype: float32, size: 8232}
      - {name: logvar, dtype: float32, size: 8232}
      - {name: timestamp, dtype: float32, size: 7}

reader:
  batch_size: 48
  read_threads: 8
  file_shuffle: seed

train:
  epochs: 1
  computation_time: 1.35

metric:
  au: 0.90
