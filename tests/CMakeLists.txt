find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# One program for each layer, from the folder of the same name.
get_property(layers GLOBAL PROPERTY PQFEED_LAYERS)
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(NOT sources)
    continue()
  endif()
  add_executable(${layer}_test ${sources})
  target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${layer}_test PRIVATE -O0)
  target_link_libraries(${layer}_test PRIVATE
    pqfeed_${layer} GTest::gtest_main rapidcheck Arrow::arrow_shared Parquet::parquet_shared)
  add_test(NAME ${layer}_test COMMAND ${layer}_test --gtest_brief=1)
  set_tests_properties(${layer}_test PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()

# The engine's tests also run over the real readers.
target_link_libraries(engine_test PRIVATE pqfeed_baselines)

# The library is the reference for our Snappy decoder.
find_library(SNAPPY_LIBRARY snappy REQUIRED)
target_link_libraries(format_test PRIVATE ${SNAPPY_LIBRARY})

if(TARGET write_test)
  target_sources(write_test PRIVATE baselines/tensor_files.cc)
endif()

add_subdirectory(compat)

# Compiled here only so that they keep up with the code; tests/fuzz/run links and runs them.
if(NOT PQFEED_SANITIZE)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
  add_library(fuzz_targets OBJECT ${fuzz_sources})
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_link_libraries(fuzz_targets PRIVATE pqfeed_format)
endif()
