pqfeed_layer(common COLD PUBLIC pqfeed_write nlohmann_json::nlohmann_json fmt::fmt)
