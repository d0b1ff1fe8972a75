pqfeed_layer(pages PUBLIC pqfeed_base)
if(NOT PQFEED_SANITIZE)
  target_compile_options(pqfeed_pages PRIVATE $<$<CONFIG:Release>:-O3>)
endif()
