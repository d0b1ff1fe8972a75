#include "job/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/fail.h"
#include "base/units.h"
#include "common/files.h"
#include "common/text.h"
#include "job/interrupt.h"
#include "job/parent.h"
#include "job/progress.h"
#include "probe/host.h"

namespace pqfeed {
namespace {

constexpr uint64_t kGraceNanoseconds = 5'000'000'000;
constexpr int kInterruptedStatus = 128 + SIGINT;

int Checked(int result) {
  if (result < 0) {
    Fail(ErrorKind::kIo, "cannot start a process: ", std::strerror(errno));
  }
  return result;
}

pid_t Spawn(std::vector<std::string> words, int output, int channel) {
  words.insert(words.begin(), "pqfeed");
  words.insert(words.begin() + 2, "--json");
  std::vector<std::string> variables = {Cat(Parent::kVariable, "=", channel)};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, channel);  // keeps it open across exec
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, Pointers(words).data(),
                                Pointers(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return Checked(error == 0 ? pid : -1);
}

/// A running child, killed if it is dropped.
class Child {
 public:
  Child(const std::vector<std::string>& arguments, const ChildOptions& options,
        const Placement& placement)
      : options_(options), placement_(placement) {
    std::array<int, 2> ends{};
    Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
    channel_.emplace(ends[0]);
    {
      const Channel far_end(ends[1]);
      output_.emplace(Checked(memfd_create("pqfeed-result", MFD_CLOEXEC)));
      pid_ = Spawn(arguments, output_->descriptor(), far_end.descriptor());
    }
    channel_->Send(Parent::Welcome(placement, options.workload));
  }
  ~Child() { Kill(); }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// The next call to make for it; empty once it has ended.
  std::optional<Message> NextRequest() {
    for (;; Supervise()) {
      if (!channel_->WaitFor(std::chrono::milliseconds(20))) {
        continue;
      }
      std::optional<Message> message = channel_->Receive();
      if (!message || message->kind == Message::kMax || message->kind == Message::kGather) {
        Supervise();  // short steps leave no pause for it
        return message;
      }
      if (message->kind == Message::kError) {
        result_.error_kind = static_cast<ErrorKind>(std::stoi(message->parts.at(0)));
        result_.error = message->parts.at(1);
      } else {
        left_s_ = std::stod(message->parts.at(0));
      }
    }
  }

  void Reply(std::vector<std::string> parts) {
    channel_->Send({Message::kReply, std::move(parts)});
  }

  void Kill() {
    if (pid_ > 0) {
      kill(pid_, SIGKILL);
      Reap();
    }
  }

  /// Call once it has ended.
  ChildResult Outcome() {
    const int ending = Reap();
    if (WIFEXITED(ending) && result_.error.empty()) {
      result_.json = ReadSmallFile(Cat("/proc/self/fd/", output_->descriptor()), kGiB);
    }
    const bool stopped = WIFSIGNALED(ending) ? stop_ns_ != 0 || Interrupted()
                                             : WEXITSTATUS(ending) == kInterruptedStatus;
    if (stopped) {
      result_.status =
          timed_out_ ? ChildResult::Status::kTimedOut : ChildResult::Status::kInterrupted;
      result_.error_kind = ErrorKind::kCancelled;
      result_.error = timed_out_ ? Cat("not done within ", FormatDuration(options_.time_limit_s))
                                 : "interrupted";
    } else if (!result_.error.empty()) {
      result_.status = result_.error_kind == ErrorKind::kMemory ? ChildResult::Status::kOutOfMemory
                                                                : ChildResult::Status::kFailed;
    } else if (WIFEXITED(ending) && (WEXITSTATUS(ending) == 0 || !result_.json.empty())) {
      result_.status = ChildResult::Status::kDone;
    } else {
      result_.error = Cat("the process of rank ", placement_.rank, " on ", HostName(), " ended: ",
                          WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending))
                                              : Cat("exit status ", WEXITSTATUS(ending)));
    }
    return result_;
  }

 private:
  void Supervise() {
    if (options_.on_progress) {
      options_.on_progress(left_s_);
    }
    const uint64_t now = NowNanoseconds();
    if (stop_ns_ == 0) {
      timed_out_ = options_.time_limit_s > 0 &&
                   static_cast<double>(now - start_ns_) * 1e-9 > options_.time_limit_s;
      if (timed_out_ || Interrupted()) {
        stop_ns_ = now;
        kill(pid_, SIGTERM);
      }
    } else if (now - stop_ns_ > kGraceNanoseconds) {
      kill(pid_, SIGKILL);
    }
  }

  int Reap() {
    int ending = 0;
    while (waitpid(pid_, &ending, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
    return ending;
  }

  const ChildOptions& options_;
  const Placement placement_;
  std::optional<Channel> channel_;
  std::optional<Channel> output_;
  pid_t pid_ = 0;
  const uint64_t start_ns_ = NowNanoseconds();
  uint64_t stop_ns_ = 0;
  bool timed_out_ = false;
  std::optional<double> left_s_;
  ChildResult result_;
};

/// The worst rank's outcome, on every rank. A rank whose child was killed for another's sake passes
/// none.
ChildResult Agree(const std::optional<ChildResult>& own, Collective& ranks) {
  // Status and kind are a byte each, and the statuses run from best to worst.
  std::string worst;
  for (const std::string& outcome : ranks.AllGather(
           own ? std::string{static_cast<char>(own->status), static_cast<char>(own->error_kind)} +
                     own->error
               : "")) {
    if (worst.empty() || (!outcome.empty() && outcome[0] > worst[0])) {
      worst = outcome;
    }
  }
  return {.status = static_cast<ChildResult::Status>(worst.at(0)),
          .json = ranks.Broadcast(own ? own->json : ""),
          .error = worst.substr(2),
          .error_kind = static_cast<ErrorKind>(worst.at(1))};
}

}  // namespace

ChildResult RunChild(const std::vector<std::string>& arguments, const ChildOptions& options,
                     Collective& ranks) {
  // Each round opens with one Max, which also tells every parent if some child has ended.
  constexpr uint64_t kEnded = UINT64_MAX;
  Child child(arguments, options, ranks.placement());
  while (const std::optional<Message> request = child.NextRequest()) {
    const bool is_max = request->kind == Message::kMax;
    const uint64_t largest = ranks.Max(is_max ? std::stoull(request->parts.at(0)) : 0);
    if (largest == kEnded) {
      child.Kill();
      return Agree(std::nullopt, ranks);
    }
    child.Reply(is_max ? std::vector{Cat(largest)} : ranks.AllGather(request->parts.at(0)));
  }
  ranks.Max(kEnded);
  return Agree(child.Outcome(), ranks);
}

}  // namespace pqfeed
