#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace pqfeed {

/// Shows long work on standard error: a bar with the time left on a terminal, a plain line now and
/// then in a log. Work that ends within a second shows nothing. In a child process the time
/// left goes to the parent instead. Thread-safe; show one at a time.
class Progress {
 public:
  /// `total` is in any unit. Pass `shown` false on ranks other than 0.
  Progress(std::string label, uint64_t total, bool shown = true);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Set(uint64_t done);
  void Advance(uint64_t more = 1);
  /// In place of those two, for work whose pace is uneven.
  void SetLeft(double seconds);
  void SetLabel(std::string label);

 private:
  class Display;
  std::unique_ptr<Display> display_;
};

/// A line on standard error, clear of any bar. Thread-safe.
void Say(const std::string& line);
/// The same, marked as a warning. A child process stays silent: its result holds its warnings.
void Warn(const std::string& message);

/// "42 s", "3 min 10 s", "2 h 5 min".
std::string FormatDuration(double seconds);

}  // namespace pqfeed
