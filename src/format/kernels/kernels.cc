// Highway includes this file again for each instruction set, and with it the *_inl.h files, which
// therefore have no guards.

#include "format/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/checked.h"
#include "base/streaming_copy.h"
#include "base/units.h"
#include "format/highway_options.h"
#include "format/kernels/kernel_set.h"
#include "format/snappy_elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "format/kernels/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// In the order of their dependence.
// clang-format off
HWY_BEFORE_NAMESPACE();
#include "format/kernels/vectors_inl.h"
#include "format/kernels/unpack_inl.h"
#include "format/kernels/gather_inl.h"
#include "format/kernels/arrays_inl.h"
#include "format/kernels/deltas_inl.h"
#include "format/kernels/nulls_inl.h"
#include "format/kernels/marks_inl.h"
#include "format/kernels/numbers_inl.h"
#include "format/kernels/snappy_inl.h"
HWY_AFTER_NAMESPACE();
// clang-format on

namespace pqfeed::HWY_NAMESPACE {
constexpr KernelSet kKernels = {HWY_TARGET, Unpack,     UnpackIndices, UnpackLevels, Gather,
                                JoinArrays, AddDeltas,  Narrow,        JoinStreams,  ExpandNulls,
                                CountOnes,  MarkLevels, RankMarks,     DecodeSnappy};
}  // namespace pqfeed::HWY_NAMESPACE

#if HWY_ONCE
namespace pqfeed {
namespace {

/// Whether the processor has all that Highway compiles this target with.
bool CanRun([[maybe_unused]] int64_t target) {
#if HWY_ARCH_X86
  const bool avx2 = __builtin_cpu_supports("x86-64-v3");
  const bool avx3_dl =
      __builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vbmi") &&
      __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bitalg") && __builtin_cpu_supports("avx512vpopcntdq") &&
      __builtin_cpu_supports("gfni");
  return (target != HWY_AVX2 || avx2) && (target != HWY_AVX3_DL || avx3_dl);
#else
  return true;
#endif
}

std::vector<const KernelSet*> UsableSets() {
#define PQFEED_KERNEL_SET(target, space) &space::kKernels,
  std::vector<const KernelSet*> sets = {HWY_VISIT_TARGETS(PQFEED_KERNEL_SET)};
  std::erase_if(sets, [](const KernelSet* set) { return !CanRun(set->target); });
  // Highway gives better targets lower bits.
  std::ranges::sort(sets, {}, &KernelSet::target);
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());  // it lists the baseline twice
  return sets;
}

const KernelSet*& Active() {
  static const KernelSet* active = UsableSets().front();
  return active;
}

}  // namespace

std::vector<std::string> InstructionSets() {
  std::vector<std::string> names;
  for (const KernelSet* set : UsableSets()) {
    names.emplace_back(hwy::TargetName(set->target));
  }
  return names;
}

void UseInstructionSet(const std::string& name) {
  for (const KernelSet* set : UsableSets()) {
    Active() = name == hwy::TargetName(set->target) ? set : Active();
  }
}

void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out) {
  Active()->unpack(packed, bit_width, count, out);
}

void UnpackIndices(RunReader& runs, uint32_t dictionary_size, std::span<uint32_t> out) {
  Active()->unpack_indices(runs, dictionary_size, out);
}

void UnpackLevels(RunReader& runs, std::span<uint8_t> out) {
  if (runs.bit_width() > 8) {
    Corrupt("levels of ", runs.bit_width(), " bits do not fit a byte");
  }
  Active()->unpack_levels(runs, out);
}

void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out) {
  Active()->gather(indices, count, table, out);
}

std::span<std::byte> JoinArrays(const PickedArrays& values, Bytes source,
                                std::span<std::byte> out) {
  return Active()->join_arrays(values, source, out);
}

uint64_t AddDeltas(std::span<const Deltas> parts, uint64_t value, size_t width, std::byte* out) {
  return Active()->add_deltas(parts, value, width, out);
}

void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out) {
  Active()->narrow(values, count, width, out);
}

void JoinStreams(const std::byte* streams, size_t stride, size_t width, size_t count,
                 std::byte* out) {
  Active()->join_streams(streams, stride, width, count, out);
}

void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid, size_t present,
                 const std::byte* fill) {
  Active()->expand_nulls(values, width, valid, present, fill);
}

size_t CountOnes(std::span<const uint8_t> bytes) { return Active()->count_ones(bytes); }

void MarkLevels(std::span<const uint8_t> levels, uint8_t least, uint64_t* marks) {
  Active()->mark_levels(levels, least, marks);
}

MarkCounts RankMarks(std::span<const uint64_t> marks, const uint64_t* others, uint32_t first,
                     uint32_t* out) {
  return Active()->rank_marks(marks, others, first, out);
}

SnappyEnd DecodeSnappy(Bytes elements, std::span<std::byte> out) {
  return Active()->decode_snappy(elements, out);
}

}  // namespace pqfeed
#endif
