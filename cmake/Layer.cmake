# pqfeed_layer(NAME [COLD] [PUBLIC lib...] [PRIVATE lib...])
# Makes the library pqfeed_NAME from the sources of the current folder.
# COLD marks code off the measured path, which is optimised less to keep the first build short.
function(pqfeed_layer name)
  cmake_parse_arguments(ARG "COLD" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  if(NOT sources)
    add_library(pqfeed_${name} INTERFACE)
    target_link_libraries(pqfeed_${name} INTERFACE ${ARG_PUBLIC})
    return()
  endif()
  add_library(pqfeed_${name} STATIC ${sources})
  target_include_directories(pqfeed_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_compile_features(pqfeed_${name} PUBLIC cxx_std_20)
  target_link_libraries(pqfeed_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_COLD AND NOT PQFEED_SANITIZE)
    target_compile_options(pqfeed_${name} PRIVATE -Og)
  endif()
endfunction()
