find_package(nlohmann_json REQUIRED)
pqfeed_layer(io PUBLIC pqfeed_base
  PRIVATE CURL::libcurl OpenSSL::Crypto AWS::aws-c-auth Azure::azure-identity pugixml::pugixml
    $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json>)
