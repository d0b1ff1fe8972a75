find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
pqfeed_layer(catalog PUBLIC pqfeed_io pqfeed_format
  PRIVATE $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json> yaml-cpp::yaml-cpp)
