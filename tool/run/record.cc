#include "run/record.h"

#include <nlohmann/json.hpp>

#include "common/json.h"

namespace pqfeed {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IoStats, opens, reads, bytes, retries, requests, mapped_reads,
                                   mapped_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReaderStats, io, footer_parses, cache_hits, cache_misses,
                                   group_overhead_ns, group_loads, routes, memory_limit_bytes,
                                   memory_peak_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerStats, samples, cpu_ns, busy_ns, storage_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AcceleratorEpoch, steps, samples, payload_bytes, first_batch_s,
                                   batch_wait_s, compute_s, barrier_wait_s, digest_cpu_s, late_s,
                                   core_wait_s, measured_samples, measured_payload_bytes,
                                   measured_compute_s, measured_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Usage, wall_s, cpu_s, opens, reads, bytes, rows, stored_bytes,
                                   kernel_bytes, device_reads, device_bytes, device_wait_s,
                                   memory_wait_s, core_wait_s, unclaimed_s, busiest_thread_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochRecord, unix_start, first_step, complete, repeated, usage,
                                   resident_bytes, supplied_bytes, supplied_by, accelerators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankRecord, host, first_on_host, cores, unix_start,
                                   dropped_per_epoch, epoch_steps, opening, first_open_s, epochs,
                                   timeline, reader, workers, latency, needed_bytes, process_bytes,
                                   peak_rss_bytes, warnings)

std::string PackRecord(const RankRecord& record) { return Pack(record); }

RankRecord UnpackRecord(const std::string& bytes) { return Unpack(bytes).get<RankRecord>(); }

}  // namespace pqfeed
