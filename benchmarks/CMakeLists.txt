# The native contenders of compare.py, which builds them when it needs them.
foreach(name loader pread)
  add_executable(${name}_contender native/${name}_contender.cc)
  target_link_libraries(${name}_contender PRIVATE pqfeed::pqfeed)
endforeach()
target_link_libraries(loader_contender PRIVATE ${XXHASH_LIBRARY})
add_library(huge_malloc MODULE native/huge_malloc.cc)
