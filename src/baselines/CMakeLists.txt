pqfeed_layer(baselines PUBLIC pqfeed_engine PRIVATE Arrow::arrow_shared Parquet::parquet_shared)
# The engine's reference to it is weak, and so would not draw it out of the archive.
target_link_options(pqfeed_baselines INTERFACE LINKER:-u,kPqfeedMakeBaseline)
