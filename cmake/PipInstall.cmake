# What pip installs beside the Python files. Both use the libraries that they were built with, in
# the places where the build found them.
foreach(target pqfeed_python pqfeed_cli)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} DESTINATION pqfeed)
  endif()
endforeach()
