#include "job/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <mutex>

#include "base/clock.h"
#include "base/fail.h"
#include "common/text.h"
#include "job/parent.h"

namespace pqfeed {
namespace {

constexpr double kQuietSeconds = 1;
constexpr double kRedrawSeconds = 0.2;
constexpr double kLogSeconds = 10;
constexpr size_t kBarCells = 24;

bool OnTerminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string(terminal) != "dumb");
}

size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

/// Replaces the bar, if one is there.
void Overwrite(const std::string& text) { std::cerr << Cat(OnTerminal() ? "\r\x1b[K" : "", text); }

}  // namespace

class Progress::Display {
 public:
  Display(std::string label, uint64_t total, bool shown)
      : label_(std::move(label)), total_(total), shown_(shown) {}

  ~Display() {
    if (bar_drawn_) {
      Overwrite("");
    }
  }

  void Update(uint64_t amount, bool relative) {
    const std::lock_guard lock(mutex_);
    done_ = std::min(total_, relative ? done_ + amount : amount);
    if (done_ > 0) {
      Draw(Elapsed() * static_cast<double>(total_ - done_) / static_cast<double>(done_));
    }
  }

  void SetLeft(double seconds) {
    const std::lock_guard lock(mutex_);
    Draw(std::max(0.0, seconds));
  }

  void SetLabel(std::string label) {
    const std::lock_guard lock(mutex_);
    label_ = std::move(label);
  }

 private:
  double Elapsed() const { return static_cast<double>(NowNanoseconds() - start_ns_) * 1e-9; }

  void Draw(double left_s) {
    const double elapsed = Elapsed();
    if (!shown_ || elapsed < next_draw_s_) {
      return;
    }
    next_draw_s_ = elapsed + kRedrawSeconds;
    if (Parent* parent = Parent::Get()) {
      parent->SendProgress(left_s);
      return;
    }
    const double fraction = elapsed / (elapsed + left_s);
    std::string state = Cat(static_cast<int>(fraction * 100), "%");
    if (left_s > 0) {
      state += Cat(", ", FormatDuration(left_s), " left");
    }
    if (!OnTerminal()) {
      next_draw_s_ = elapsed + std::max(kLogSeconds, elapsed / 10);
      Say(Cat(label_, ": ", state));
      return;
    }
    std::string bar(static_cast<size_t>(fraction * kBarCells), '=');
    bar.resize(kBarCells, ' ');
    Overwrite(Cat("[", bar, "] ", state, "  ", OneLine(label_)).substr(0, TerminalColumns() - 1));
    bar_drawn_ = true;
  }

  std::mutex mutex_;
  std::string label_;
  const uint64_t total_;
  const bool shown_;
  const uint64_t start_ns_ = NowNanoseconds();
  uint64_t done_ = 0;
  double next_draw_s_ = kQuietSeconds;
  bool bar_drawn_ = false;
};

Progress::Progress(std::string label, uint64_t total, bool shown)
    : display_(std::make_unique<Display>(std::move(label), total, shown)) {}
Progress::~Progress() = default;

void Progress::Set(uint64_t done) { display_->Update(done, false); }
void Progress::Advance(uint64_t more) { display_->Update(more, true); }
void Progress::SetLeft(double seconds) { display_->SetLeft(seconds); }
void Progress::SetLabel(std::string label) { display_->SetLabel(std::move(label)); }

void Say(const std::string& line) { Overwrite(OneLine(line) + "\n"); }

void Warn(const std::string& message) {
  if (Parent::Get() == nullptr) {
    Say("pqfeed: warning: " + message);
  }
}

std::string FormatDuration(double seconds) {
  const auto whole = static_cast<uint64_t>(std::ceil(std::clamp(seconds, 0.0, 1e12)));
  if (whole < 60) {
    return Cat(whole, " s");
  }
  return whole < 3600 ? Cat(whole / 60, " min ", whole % 60, " s")
                      : Cat(whole / 3600, " h ", whole % 3600 / 60, " min");
}

}  // namespace pqfeed
