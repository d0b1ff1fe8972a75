# The native contenders of compare.py, which builds them when it needs them.
foreach(name loader pread shape floor)
  add_executable(${name}_contender native/${name}_contender.cc)
  target_link_libraries(${name}_contender PRIVATE pqfeed::pqfeed)
endforeach()
target_link_libraries(loader_contender PRIVATE pqfeed::baselines ${XXHASH_LIBRARY})
target_link_libraries(shape_contender PRIVATE ${XXHASH_LIBRARY})
add_library(huge_malloc MODULE native/huge_malloc.cc)
# From the source, so that it does not need the C++ library that pqfeed was linked with.
add_library(batch_copy MODULE native/batch_copy.cc ${PROJECT_SOURCE_DIR}/src/base/streaming_copy.cc)
target_include_directories(batch_copy PRIVATE ${PROJECT_SOURCE_DIR}/src)
find_package(OpenSSL REQUIRED)
add_executable(distant_relay native/distant_relay.cc)
target_link_libraries(distant_relay PRIVATE pqfeed_evaluate OpenSSL::SSL)
