#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace pqfeed {

/// Contents by path.
using Files = std::map<std::string, std::string>;

/// The files that a command writes. It replaces none of the user's unless forced, and never an
/// input. Refusals throw kUsage.
class Outputs {
 public:
  /// --force.
  bool force = false;
  std::vector<std::string> inputs;

  bool IsInput(const std::string& path) const;
  /// Throws unless `path` may be written. Call it before long work.
  void Check(const std::string& path) const;
  /// Takes those for its own that hold just this content, since replacing them loses nothing.
  void Adopt(const Files& files);
  void Adopt(const std::string& path);
  /// Checks all before it writes any. What it has written, it may replace.
  void Write(const Files& files);

 private:
  std::set<std::string> own_;
};

}  // namespace pqfeed
