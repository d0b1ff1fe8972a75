#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <new>

#include "base/cancel.h"
#include "base/fail.h"
#include "cli/command.h"
#include "common/text.h"
#include "job/interrupt.h"
#include "job/parent.h"
#include "pqfeed/storage_options.h"
#include "probe/host.h"

namespace pqfeed {
namespace {

void RaiseDescriptorLimit() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

int Report(ErrorKind kind, const std::string& message, const Collective* ranks) {
  const bool interrupted = kind == ErrorKind::kCancelled;
  std::string line = interrupted ? "interrupted" : OneLine(message);
  if (ranks != nullptr && ranks->size() > 1) {
    line = Cat("rank ", ranks->rank(), " on ", HostName(), ": ", line);
  }
  if (Parent* parent = Parent::Get()) {
    parent->SendError(kind, line);
  } else {
    std::cerr << Cat("pqfeed: ", line, "\n");
  }
  if (interrupted) {
    return kExitInterrupted;
  }
  return kind == ErrorKind::kUsage ? kExitUsage : kExitFailed;
}

int Main(std::vector<std::string> words) {
  // A rank that fails leaves without Finish, upon which mpirun ends the others.
  std::unique_ptr<Collective> ranks;
  try {
    const std::unique_ptr<Command> command = ParseCommandLine(std::move(words));
    if (!command) {
      return kExitDone;
    }
    RaiseDescriptorLimit();
    ranks = JoinRanks();
    CatchInterrupts();
    const CancelScope scope(&InterruptFlag());
    const int status = command->Run(*ranks);
    if (!std::cout.flush() || std::fflush(stdout) != 0) {
      Fail(ErrorKind::kIo, "cannot write to standard output");
    }
    if (status != kExitInterrupted) {
      ranks->Finish();
    }
    return status;
  } catch (const Error& error) {
    return Report(error.kind(), error.what(), ranks.get());
  } catch (const std::bad_alloc&) {
    return Report(ErrorKind::kMemory, "out of memory", ranks.get());
  } catch (const std::exception& error) {
    return Report(ErrorKind::kIo, error.what(), ranks.get());
  }
}

}  // namespace
}  // namespace pqfeed

int main(int argc, char** argv) {
  const int status = pqfeed::Main({argv + 1, argv + argc});
  if (status == pqfeed::kExitInterrupted || pqfeed::threads_abandoned) {
    std::fflush(nullptr);
    _exit(status);  // static destructors must not run under threads that are still at work
  }
  pqfeed::ShutDownS3();
  return status;
}
