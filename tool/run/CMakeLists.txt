pqfeed_layer(run COLD PUBLIC pqfeed_workload
  PRIVATE hdr_histogram::hdr_histogram ${XXHASH_LIBRARY} Arrow::arrow_shared Parquet::parquet_shared)

# Looked up at every build, in a file of its own so that a new commit compiles nothing else.
set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cc)
add_custom_target(commit BYPRODUCTS ${commit_source} VERBATIM COMMAND ${CMAKE_COMMAND}
  -D SOURCE=${PROJECT_SOURCE_DIR} -D OUTPUT=${commit_source} -P ${PROJECT_SOURCE_DIR}/cmake/Commit.cmake)
set_property(SOURCE ${commit_source} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(pqfeed_run PRIVATE ${commit_source})
add_dependencies(pqfeed_run commit)
