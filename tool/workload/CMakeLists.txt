pqfeed_layer(workload COLD PUBLIC pqfeed pqfeed_job pqfeed_write yaml-cpp::yaml-cpp)

# The built-in workloads become string literals, so that the command needs no files beside it.
file(GLOB workload_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workloads/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workload_files})
set(workloads "")
foreach(workload_file IN LISTS workload_files)
  cmake_path(GET workload_file STEM name)
  file(READ ${workload_file} yaml)
  string(APPEND workloads "{\"${name}\", R\"yaml(${yaml})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_workloads.inc CONTENT "@workloads@" @ONLY)
target_include_directories(pqfeed_workload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
