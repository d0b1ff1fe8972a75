// Highway includes this file again for each instruction set, and with it the *_inl.h files, which
// therefore have no guards.

#include "format/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/checked.h"
#include "base/units.h"
#include "format/snappy_elements.h"

// Each set adds to the time of a build. These are the ones that gain, and the compiler's baseline.
// The kernels also need the length of a vector at compile time, which rules out SVE and RVV.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3_DL | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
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
#include "format/kernels/deltas_inl.h"
#include "format/kernels/nulls_inl.h"
#include "format/kernels/marks_inl.h"
#include "format/kernels/numbers_inl.h"
#include "format/kernels/snappy_inl.h"
HWY_AFTER_NAMESPACE();
// clang-format on

#if HWY_ONCE
namespace pqfeed {

std::vector<std::string> InstructionSets() {
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<std::string> names(targets.size());
  std::ranges::transform(targets, names.begin(), hwy::TargetName);
  return names;
}

void UseInstructionSet(const std::string& name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) {
      hwy::GetChosenTarget().Update(target);
    }
  }
}

HWY_EXPORT(Unpack);
void Unpack(Bytes packed, uint32_t bit_width, size_t count, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(Unpack)(packed, bit_width, count, out);
}

HWY_EXPORT(UnpackIndices);
void UnpackIndices(RunReader& runs, uint32_t dictionary_size, std::span<uint32_t> out) {
  HWY_DYNAMIC_DISPATCH(UnpackIndices)(runs, dictionary_size, out);
}

HWY_EXPORT(UnpackLevels);
void UnpackLevels(RunReader& runs, std::span<uint8_t> out) {
  if (runs.bit_width() > 8) {
    Corrupt("levels of ", runs.bit_width(), " bits do not fit a byte");
  }
  HWY_DYNAMIC_DISPATCH(UnpackLevels)(runs, out);
}

HWY_EXPORT(Gather);
void Gather(RunReader& indices, size_t count, const NumberTable& table, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Gather)(indices, count, table, out);
}

HWY_EXPORT(AddDeltas);
uint64_t AddDeltas(std::span<const Deltas> parts, uint64_t value, size_t width, std::byte* out) {
  return HWY_DYNAMIC_DISPATCH(AddDeltas)(parts, value, width, out);
}

HWY_EXPORT(Narrow);
void Narrow(const std::byte* values, size_t count, size_t width, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Narrow)(values, count, width, out);
}

HWY_EXPORT(JoinStreams);
void JoinStreams(const std::byte* streams, size_t stride, size_t width, size_t count,
                 std::byte* out) {
  HWY_DYNAMIC_DISPATCH(JoinStreams)(streams, stride, width, count, out);
}

HWY_EXPORT(ExpandNulls);
void ExpandNulls(std::byte* values, size_t width, std::span<const uint8_t> valid, size_t present,
                 const std::byte* fill) {
  HWY_DYNAMIC_DISPATCH(ExpandNulls)(values, width, valid, present, fill);
}

HWY_EXPORT(CountOnes);
size_t CountOnes(std::span<const uint8_t> bytes) { return HWY_DYNAMIC_DISPATCH(CountOnes)(bytes); }

HWY_EXPORT(MarkLevels);
void MarkLevels(std::span<const uint8_t> levels, uint8_t least, uint64_t* marks) {
  HWY_DYNAMIC_DISPATCH(MarkLevels)(levels, least, marks);
}

HWY_EXPORT(RankMarks);
MarkCounts RankMarks(std::span<const uint64_t> marks, const uint64_t* others, uint32_t first,
                     uint32_t* out) {
  return HWY_DYNAMIC_DISPATCH(RankMarks)(marks, others, first, out);
}

HWY_EXPORT(DecodeSnappy);
SnappyEnd DecodeSnappy(Bytes elements, std::span<std::byte> out) {
  return HWY_DYNAMIC_DISPATCH(DecodeSnappy)(elements, out);
}

}  // namespace pqfeed
#endif
