#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "format/bytes.h"
#include "format/kernels.h"
#include "format/leaf.h"
#include "format/page_header.h"
#include "format/split_bytes.h"

/// The values of a page, without their levels, in the type in which they are delivered.
/// Bytes may come from a mapped file and change between two looks at them. That may give wrong
/// values, which the caller then discards, but never an access out of bounds.
namespace pqfeed {

/// Whether PLAIN values of this type are, byte for byte, the `delivered` numbers.
bool IsStoredAsDelivered(const ValueType& type, DType delivered);

/// A dictionary page's values. Immutable. It refers to `body`, which must outlive it. Making one
/// takes constant time where IsStoredAsDelivered.
class Dictionary {
 public:
  Dictionary(const ValueType& type, DType delivered, Bytes body, uint32_t count,
             const Charge& charge);
  /// Of byte arrays that are delivered as they are.
  Dictionary(const SplitBytes& body, uint32_t count, const Charge& charge);

  uint32_t size() const { return numbers_.count; }
  /// Where numbers are delivered.
  const NumberTable& numbers() const { return numbers_; }
  /// Where strings or binary are delivered.
  ByteArrays arrays() const { return {starts_.data(), length_bytes_}; }
  Bytes body() const { return body_; }
  /// The same, but a small one has spare bytes after it, so that all its values are quick to copy.
  Bytes padded_body() const { return padded_.empty() ? body_ : padded_; }
  /// Its values lie in body(), each behind its length.
  bool has_lengths() const { return length_bytes_ > 0 && split_ == nullptr; }
  /// Where it is not null, it stands for body().
  const SplitBytes* split() const { return split_; }

 private:
  void FindArrays(const ValueType& type, const Charge& charge);

  Bytes body_;
  const SplitBytes* split_ = nullptr;
  NumberTable numbers_;
  std::unique_ptr<std::byte[]> converted_;
  std::vector<uint32_t> starts_;
  uint32_t length_bytes_ = 0;
  std::vector<std::byte> padded_;
};

/// Values [first, first + count) of a page, and what decoding them takes.
struct ValueRun {
  uint32_t first = 0;
  uint32_t count = 0;
  /// The bytes of the page's values section that ValueDecoder::RangeFor names.
  Bytes bytes;
  /// Needed where the page's encoding uses one.
  const Dictionary* dictionary = nullptr;
  /// ValueSection::split, which stands for `bytes`.
  const SplitBytes* split = nullptr;
};

/// Gives room for so many bytes.
using Scratch = std::function<std::span<std::byte>(size_t)>;

/// Decodes any run of one page's values. Immutable, and it keeps no reference to the page's bytes,
/// so that they can be dropped and a part of them fetched again. Throws kCorrupt, and
/// kUnsupported for a value that does not fit the delivered type.
class ValueDecoder {
 public:
  virtual ~ValueDecoder() = default;

  /// The part of the values section that a run needs. It may be empty.
  virtual ByteRange RangeFor(uint32_t first, uint32_t count) const = 0;

  /// Numbers. Writes exactly `run.count` of them, at any alignment.
  virtual void DecodeNumbers(const ValueRun& run, std::byte* out) const;

  /// Strings and binary. The first writes each value's length, unless `lengths` is null, and
  /// returns their sum. The second writes the values end to end, into exactly that much room.
  virtual uint64_t DecodeLengths(const ValueRun& run, int64_t* lengths) const;
  virtual void DecodeBytes(const ValueRun& run, std::span<std::byte> out) const;
  /// Writes where each value lies, behind four bytes that give its length, in the page's bytes or
  /// in the dictionary's. False if the values are not stored so.
  virtual bool PointAtBytes(const ValueRun& /*run*/, const std::byte** /*places*/) const {
    return false;
  }
  /// The run's only value: where it lies, if that is in one piece, and otherwise in `scratch`.
  virtual Bytes ViewBytes(const ValueRun& run, const Scratch& scratch) const;
};

struct ValueSection {
  Encoding encoding = Encoding::kPlain;
  /// Values that are not null. Above 0.
  uint32_t count = 0;
  uint64_t size = 0;
  /// All of the section. For PLAIN values of a fixed width it may be left empty.
  Bytes bytes;
  /// The values will be decoded in one run, so nothing need be prepared for starting further in.
  bool read_whole = false;
  /// All of a section of PLAIN byte arrays that are delivered as they are, in place of `bytes`.
  const SplitBytes* split = nullptr;
};

/// Throws kCorrupt if the section cannot hold its values, and kUnsupported for an unknown encoding.
std::unique_ptr<ValueDecoder> MakeValueDecoder(const ValueType& type, DType delivered,
                                               const ValueSection& section, const Charge& charge);

}  // namespace pqfeed
