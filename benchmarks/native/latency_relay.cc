// The relay that adds S3's latency in `pqfeed evaluate`, as a program for other readers to use.
//
//   latency_relay UPSTREAM_PORT
//
// It prints its own port, and runs until its input ends.

#include "evaluate/latency_relay.h"

#include <exception>
#include <iostream>
#include <limits>
#include <span>
#include <string>

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (arguments.size() != 2) {
    std::cerr << "usage: latency_relay UPSTREAM_PORT\n";
    return 2;
  }
  try {
    const auto port = static_cast<uint16_t>(std::stoi(arguments[1]));
    const pqfeed::LatencyRelay relay(port);
    std::cout << relay.port() << "\n" << std::flush;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
