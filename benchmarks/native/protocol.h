#pragma once

#include <cstdint>
#include <exception>
#include <iostream>
#include <map>
#include <span>
#include <string>

namespace pqfeed {

/// A contender's KEY=VALUE arguments. suite/session.py describes them and the protocol.
class Job {
 public:
  explicit Job(std::span<char*> arguments) {
    for (const std::string word : arguments) {
      const size_t equals = word.find('=');
      values_[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }

  const std::string& Text(const std::string& key) const { return values_.at(key); }
  uint64_t Number(const std::string& key) const { return std::stoull(Text(key)); }
  bool Flag(const std::string& key) const { return Number(key) != 0; }

 private:
  std::map<std::string, std::string> values_;
};

/// The main function of a contender, whose Pass(verb, rows) returns the rows that it read.
template <typename Contender>
int Serve(int argc, char** argv) {
  try {
    Contender contender(Job({argv + 1, argv + argc}));
    std::cout << "ready\n" << std::flush;
    std::string verb;
    for (uint64_t rows = 0; std::cin >> verb >> rows;) {
      const uint64_t done = contender.Pass(verb, rows);
      std::cout << "done " << done << "\n" << std::flush;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}

}  // namespace pqfeed
