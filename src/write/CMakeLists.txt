pqfeed_layer(write PUBLIC pqfeed_reader
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared ${XXHASH_LIBRARY})
