pqfeed_layer(bench COLD
  PUBLIC pqfeed_loader pqfeed_write nlohmann_json::nlohmann_json fmt::fmt
  PRIVATE yaml-cpp::yaml-cpp hdr_histogram::hdr_histogram ${CMAKE_DL_LIBS} ${XXHASH_LIBRARY}
    Arrow::arrow_shared Parquet::parquet_shared)

# MPI is loaded when a launcher asks for it; see mpi_collective.cc.
list(GET MPI_C_LIBRARIES 0 mpi_library)
target_include_directories(pqfeed_bench SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
set_property(SOURCE mpi_collective.cc PROPERTY COMPILE_DEFINITIONS
  PQFEED_MPI_LIBRARY="${mpi_library}" OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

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
target_include_directories(pqfeed_bench PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
