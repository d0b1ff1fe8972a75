pqfeed_layer(bench COLD
  PUBLIC pqfeed_loader pqfeed_write nlohmann_json::nlohmann_json fmt::fmt
  PRIVATE yaml-cpp::yaml-cpp hdr_histogram::hdr_histogram MPI::MPI_C ${XXHASH_LIBRARY})
