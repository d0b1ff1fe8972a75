# The native programs of compare.py, which builds them when it needs them.
add_executable(read_only native/read_only.cc)
target_link_libraries(read_only PRIVATE pqfeed::pqfeed CURL::libcurl)
add_executable(latency_relay native/latency_relay.cc)
target_link_libraries(latency_relay PRIVATE pqfeed_evaluate)
