cmake_minimum_required(VERSION 3.25)
project(pqfeed VERSION 0.1.0 LANGUAGES C CXX)

option(PQFEED_BUILD_CLI "Build the pqfeed command" ON)
option(PQFEED_BUILD_PYTHON "Build the Python module" OFF)
option(PQFEED_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
set(PQFEED_SANITIZE "" CACHE STRING "Value for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Layer.cmake)
include(cmake/Arrow.cmake)

foreach(layer base pages storage dataset reader loader)
  add_subdirectory(src/${layer})
endforeach()

if(PQFEED_BUILD_CLI)
  include(cmake/CliLibraries.cmake)
  foreach(layer write bench report)
    add_subdirectory(src/${layer})
  endforeach()
  add_subdirectory(cli)
endif()

if(PQFEED_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(PQFEED_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
