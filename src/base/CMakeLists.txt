pqfeed_layer(base PUBLIC Threads::Threads PRIVATE pqfeed::codecs)
set_property(SOURCE version.cc PROPERTY COMPILE_DEFINITIONS PQFEED_VERSION="${PROJECT_VERSION}")
