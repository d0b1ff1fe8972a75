#include "evaluate/limit.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "evaluate/wording.h"

namespace pqfeed {
namespace {

/// Start-up and the last steps leave cores idle, so a run bound by them shows less than all.
constexpr double kBusy = 0.8;
/// A thread that uses less of a core than this gets it when it asks, however busy the host is.
constexpr double kFewCores = 0.1;
constexpr double kLargeShare = 0.25;

double ShareOf(double part, double whole) { return std::clamp(Ratio(part, whole), 0.0, 1.0); }

/// Whether the run might have passed had it not lost this share of its time.
bool MightPassWithout(double lost_share, double achieved) {
  constexpr double kAllowance = 0.9;
  return achieved >= kAllowance * (1 - lost_share);
}

/// Other work filled the cores. A quiet host gives no more than the cores that the run did not
/// have, and saves no more than the time that it waited for them, which we know only of ourselves.
bool CoresWereContended(const Load& load, double achieved) {
  const double own = load.cpu_share + load.server_cpu_share;
  return load.other_cpu_share >= kNotableShare && own + *load.other_cpu_share >= kBusy &&
         MightPassWithout(1 - own, achieved) &&
         (load.server_cpu_share > 0 || MightPassWithout(load.core_wait_ratio, achieved));
}

}  // namespace

std::string_view Name(Limit limit) {
  constexpr std::array kNames = {"storage", "cpu",   "memory",   "contention",
                                 "unclear", "cache", "not_found"};
  return kNames.at(static_cast<size_t>(limit));
}

std::optional<Load> LoadOf(const Measurement& run, const Target& target) {
  if (!run.Find("/cpu_s")) {
    return std::nullopt;
  }
  const double wall_s = run.Number("/wall_s");
  const double cpu_s = run.Number("/cpu_s");
  const double core_wait_s = run.Number("/time/core_wait_s");
  const double waiting_s = run.seconds() - run.Number("/time/compute_s");
  const bool kept = run.At("/page_cache") == "keep" || run.At("/page_cache") == "map";
  Load load{
      .cores = run.Find("/cpu/available_cores").value_or(run.Number("/host/usable_cores")),
      .core_wait_ratio = Ratio(core_wait_s, wall_s),
      .busiest_thread_share = ShareOf(run.Number("/time/busiest_thread_s"), wall_s),
      .cores_while_waiting = Ratio(cpu_s, waiting_s + run.Number("/open_s")),
      .from_memory = run.At("/backend/in_memory") == true || (kept && run.At("/cached") == true),
      .unfinished = run.At("/complete") == false};
  load.cpu_share = ShareOf(cpu_s, wall_s * load.cores);
  load.server_cpu_share = ShareOf(run.server_cpu_s, wall_s * load.cores);
  if (const std::optional<double> other_s = run.Find("/cpu/other_s")) {
    load.other_cpu_share = ShareOf(*other_s - run.server_cpu_s, wall_s * load.cores);
  }
  const double device_bytes = run.Number("/storage/device/bytes");
  load.other_read_share = ShareOf(
      device_bytes - run.Find("/storage/kernel_read_bytes").value_or(device_bytes), device_bytes);
  load.cores_needed = load.unfinished ? 0
                                      : Ratio(cpu_s, run.Number("/samples")) * target.pass_rate() *
                                            run.Number("/accelerators");

  const double workers_s = run.Number("/cpu/workers_s");
  const double memory_s = run.Number("/time/memory_wait_s");
  const double busy_s = std::max(run.Number("/time/busy_s"), workers_s + memory_s);
  load.memory_share = ShareOf(memory_s, busy_s);
  // Inside a read a worker also copies, and waits for a core; neither is the storage's doing. But
  // many threads that each wake for a moment sum up waits for a core that delay nothing.
  const double idle_s = busy_s - memory_s - workers_s - std::min(core_wait_s, cpu_s / kFewCores);
  load.storage_share = ShareOf(std::min(run.Number("/time/storage_wait_s"), idle_s),
                               std::max(busy_s - memory_s, waiting_s));
  return load;
}

Cause Diagnose(const std::optional<Load>& measured, double achieved) {
  if (!measured) {
    return {Limit::kUnclear, "the run did not say what it was waiting for"};
  }
  const Load& load = *measured;
  const std::string used =
      Cat("the run used ", FormatShare(load.cpu_share), " of ", FormatCores(load.cores),
          load.server_cpu_share > 0
              ? Cat(", and pqfeed's own S3 server ", FormatShare(load.server_cpu_share))
              : "");
  const auto cause = [&](Limit limit, const auto&... pieces) {
    return Cause{limit, Cat(pieces..., "; ", used)};
  };
  if (load.cpu_share + load.server_cpu_share >= kBusy) {
    return {Limit::kCpu, used};
  }
  // Workers also queue for memory behind cores or reads that more of them would not speed up.
  const bool cores_full =
      load.cpu_share + load.server_cpu_share + load.other_cpu_share.value_or(0) >= kBusy;
  if (load.memory_share >= kNotableShare && !(cores_full && load.storage_share < 0.5) &&
      (load.storage_share < 0.9 || MightPassWithout(load.memory_share, achieved))) {
    return cause(Limit::kMemory, "the workers spent ", FormatShare(load.memory_share),
                 " of their time waiting for room in the memory budget");
  }
  // A read also lasts long when the thread or the server that makes it is short of a core.
  const double used_cores = load.cpu_share * load.cores;
  const bool contended = CoresWereContended(load, achieved);
  const bool thread_bound = load.busiest_thread_share >= kBusy && used_cores >= kFewCores;
  const bool server_starved = contended && load.server_cpu_share * load.cores >= kFewCores;
  const bool stuck =
      load.unfinished && (used_cores < kFewCores || used_cores + load.core_wait_ratio < 0.5);
  const bool waits_for_reads = load.storage_share >= (used_cores < kFewCores ? kNotableShare : 0.5);
  const bool needs_cores = load.cores_needed > load.cores;
  const std::string need = Cat("passing would take ", FormatFigure(load.cores_needed), " cores");
  // Where both fall short, the name must not turn on which was waited for a little longer.
  if (needs_cores && load.cpu_share >= kLargeShare && !contended) {
    return cause(Limit::kCpu, need, ", and the workers spent ", FormatShare(load.storage_share),
                 " of their time waiting for reads");
  }
  if (!load.from_memory && !thread_bound && !server_starved && (waits_for_reads || stuck)) {
    if (load.other_read_share >= kNotableShare &&
        MightPassWithout(load.other_read_share, achieved)) {
      return cause(Limit::kContention, "other work made ", FormatShare(load.other_read_share),
                   " of the reads from the same device, by size");
    }
    return !waits_for_reads
               ? cause(Limit::kStorage, "the workers were idle in reads that had not returned")
               : cause(Limit::kStorage, "the workers spent ", FormatShare(load.storage_share),
                       " of their time waiting for reads", needs_cores ? ", though " + need : "");
  }
  if (contended) {
    return cause(Limit::kContention, "other work took ", FormatShare(*load.other_cpu_share),
                 " of the cores");
  }
  if (needs_cores) {
    return cause(Limit::kCpu, need);
  }
  if (cores_full) {
    return cause(Limit::kCpu, "other work took ", FormatShare(*load.other_cpu_share),
                 " of the cores, but it would not pass with all of them");
  }
  if (thread_bound || load.cores_while_waiting >= kBusy) {
    return cause(Limit::kCpu, "too few threads work at once");
  }
  return cause(Limit::kUnclear, "the workers spent only ", FormatShare(load.storage_share),
               " of their time waiting for reads, and ", FormatShare(load.memory_share),
               " waiting for memory");
}

std::string Describe(const Cause& cause) {
  if (cause.limit == Limit::kContention) {
    return Cat("Contention on the host may be the limit, so measure again when it is quiet: ",
               cause.evidence, ".");
  }
  return Cat("The limit is ", cause.limit == Limit::kCpu ? "CPU" : Name(cause.limit), ": ",
             cause.evidence, ".");
}

}  // namespace pqfeed
