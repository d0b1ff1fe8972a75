add_executable(compat_test program.cc)
target_compile_options(compat_test PRIVATE -O0)
target_link_libraries(compat_test PRIVATE pqfeed::pqfeed pqfeed::baselines)
add_test(NAME compat_test COMMAND compat_test ${CMAKE_CURRENT_SOURCE_DIR}/stored/varied)
