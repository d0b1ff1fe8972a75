# Provides Arrow::arrow_shared and Parquet::parquet_shared.
find_package(Arrow 25 REQUIRED)
find_package(Parquet 25 REQUIRED)
