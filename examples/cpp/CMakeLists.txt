cmake_minimum_required(VERSION 3.25)
project(pqfeed_example LANGUAGES CXX)

if(NOT TARGET pqfeed::pqfeed)
  find_package(pqfeed REQUIRED)
endif()

add_executable(read_batches read_batches.cc)
target_link_libraries(read_batches PRIVATE pqfeed::pqfeed)
