# pqfeed_layer(NAME [COLD] [PURE] [PUBLIC lib...] [PRIVATE lib...])
# Makes the library pqfeed_NAME from the sources of the current folder.
# COLD marks code off the measured path, which is optimised less to keep the first build short.
# PURE marks code that does no I/O and knows no threads, which the build then checks.
function(pqfeed_layer name)
  cmake_parse_arguments(ARG "COLD;PURE" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  if(NOT sources)
    add_library(pqfeed_${name} INTERFACE)
    target_link_libraries(pqfeed_${name} INTERFACE ${ARG_PUBLIC})
    return()
  endif()
  add_library(pqfeed_${name} STATIC ${sources})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH parent)
  target_include_directories(pqfeed_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<BUILD_INTERFACE:${parent}>)
  target_compile_features(pqfeed_${name} PUBLIC cxx_std_20)
  target_link_libraries(pqfeed_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_COLD AND NOT PQFEED_SANITIZE)
    target_compile_options(pqfeed_${name} PRIVATE -Og)
  endif()
  set_property(TARGET pqfeed_${name} PROPERTY PQFEED_PURE ${ARG_PURE})
  set_property(GLOBAL APPEND PROPERTY PQFEED_LAYERS ${name})
endfunction()

# Sets `out` to the names of the layer and of all that it links to, directly or not.
function(pqfeed_reachable_layers name out)
  set(pending pqfeed_${name})
  set(reached "")
  while(pending)
    list(POP_FRONT pending target)
    if(target MATCHES "^pqfeed" AND NOT target IN_LIST reached)
      list(APPEND reached ${target})
      get_property(own TARGET ${target} PROPERTY LINK_LIBRARIES)
      get_property(passed_on TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${own} ${passed_on})
    endif()
  endwhile()
  list(TRANSFORM reached REPLACE "^pqfeed_" "")
  set(${out} ${reached} PARENT_SCOPE)
endfunction()

# Makes each layer's build fail if it includes a header of a layer that it does not link to.
# Call it once, after the last layer.
function(pqfeed_check_includes)
  file(GLOB folders LIST_DIRECTORIES true ${PROJECT_SOURCE_DIR}/src/* ${PROJECT_SOURCE_DIR}/tool/*)
  list(TRANSFORM folders REPLACE "^.*/" "")
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckIncludes.cmake)
  get_property(layers GLOBAL PROPERTY PQFEED_LAYERS)
  foreach(name IN LISTS layers)
    pqfeed_reachable_layers(${name} allowed)
    set(barred ${folders})
    list(REMOVE_ITEM barred ${allowed})
    list(JOIN barred "," barred)
    get_target_property(folder pqfeed_${name} SOURCE_DIR)
    get_target_property(pure pqfeed_${name} PQFEED_PURE)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.cc ${folder}/*.h)
    set(stamp ${PROJECT_BINARY_DIR}/CMakeFiles/${name}_includes.checked)
    add_custom_command(OUTPUT ${stamp}
      COMMAND ${CMAKE_COMMAND} -D FOLDER=${folder} -D BARRED=${barred} -D PURE=${pure}
        -P ${script}
      COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
      DEPENDS ${files} ${script}
      COMMENT "Checking the includes of ${name}"
      VERBATIM)
    add_custom_target(${name}_includes DEPENDS ${stamp})
    add_dependencies(pqfeed_${name} ${name}_includes)
  endforeach()
endfunction()
