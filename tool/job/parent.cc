#include "job/parent.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "base/fail.h"

namespace pqfeed {

Parent* Parent::Get() {
  // Never destroyed: the parent takes the end of the channel for the end of this process.
  static Parent* const parent = []() -> Parent* {
    const char* descriptor = std::getenv(kVariable);
    return descriptor == nullptr ? nullptr : new Parent(std::stoi(descriptor));
  }();
  return parent;
}

Message Parent::Welcome(const Placement& placement, const std::string& workload) {
  return {Message::kWelcome,
          {Cat(placement.rank), Cat(placement.size), Cat(placement.host_rank),
           Cat(placement.host_size), workload}};
}

Parent::Parent(int descriptor) : channel_(descriptor) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::vector<std::string> parts = Receive();
  placement_ = {std::stoul(parts.at(0)), std::stoul(parts.at(1)), std::stoul(parts.at(2)),
                std::stoul(parts.at(3))};
  workload_ = parts.at(4);
}

std::vector<std::string> Parent::Ask(const Message& request) {
  Send(request);
  return Receive();
}

void Parent::SendProgress(double left_s) { Send({Message::kProgress, {std::to_string(left_s)}}); }

void Parent::SendError(ErrorKind kind, const std::string& message) {
  Send({Message::kError, {Cat(static_cast<int>(kind)), message}});
}

void Parent::Send(const Message& message) {
  const std::lock_guard lock(sending_);
  channel_.Send(message);
}

std::vector<std::string> Parent::Receive() {
  std::optional<Message> message = channel_.Receive();
  if (!message) {
    std::_Exit(EXIT_FAILURE);  // nobody is left to read a result or an error
  }
  return std::move(message->parts);
}

}  // namespace pqfeed
