#pragma once

#include "format/kernels.h"

namespace pqfeed {

/// The functions of kernels.h in one instruction set.
struct KernelSet {
  /// Highway's number for the set.
  int64_t target;
  decltype(&Unpack) unpack;
  decltype(&UnpackIndices) unpack_indices;
  decltype(&UnpackLevels) unpack_levels;
  decltype(&Gather) gather;
  decltype(&JoinArrays) join_arrays;
  decltype(&AddDeltas) add_deltas;
  decltype(&Narrow) narrow;
  decltype(&JoinStreams) join_streams;
  decltype(&ExpandNulls) expand_nulls;
  decltype(&CountOnes) count_ones;
  decltype(&MarkLevels) mark_levels;
  decltype(&RankMarks) rank_marks;
  decltype(&DecodeSnappy) decode_snappy;
};

}  // namespace pqfeed
