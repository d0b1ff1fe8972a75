pqfeed_layer(dataset PUBLIC pqfeed_storage pqfeed_pages
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
