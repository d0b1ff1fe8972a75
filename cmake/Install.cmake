# What cmake --install puts under a prefix.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pqfeed)

list(TRANSFORM PQFEED_CORE_LAYERS PREPEND pqfeed_ OUTPUT_VARIABLE core_targets)
install(TARGETS pqfeed ${core_targets} EXPORT pqfeed INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT pqfeed NAMESPACE pqfeed:: FILE pqfeed-targets.cmake DESTINATION ${package_dir})
set_target_properties(pqfeed_baselines PROPERTIES EXPORT_NAME baselines)
install(TARGETS pqfeed_baselines EXPORT baselines)
install(EXPORT baselines NAMESPACE pqfeed:: FILE pqfeed-baselines.cmake DESTINATION ${package_dir})
install(DIRECTORY include/pqfeed DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

cmake_path(GET CURL_INCLUDE_DIR PARENT_PATH PQFEED_STORES_PREFIX)
configure_file(cmake/Stores.cmake package/Stores.cmake COPYONLY)
configure_file(cmake/pqfeed-config.cmake.in package/pqfeed-config.cmake @ONLY)
write_basic_package_version_file(package/pqfeed-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
install(FILES cmake/Codecs.cmake DESTINATION ${package_dir})

if(TARGET pqfeed_cli)
  set_target_properties(pqfeed_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS pqfeed_cli)
endif()
