pqfeed_layer(reader PUBLIC pqfeed_dataset PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
