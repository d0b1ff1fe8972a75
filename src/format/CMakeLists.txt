pqfeed_layer(format PUBLIC pqfeed_base PRIVATE pqfeed::codecs)
if(NOT PQFEED_SANITIZE)
  target_compile_options(pqfeed_format PRIVATE $<$<CONFIG:Release>:-O3>)
endif()
# It includes itself once for each instruction set.
set_source_files_properties(kernels/kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Only Highway's headers are used.
find_path(PQFEED_HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
target_include_directories(pqfeed_format SYSTEM PUBLIC $<BUILD_INTERFACE:${PQFEED_HIGHWAY_INCLUDE}>)
