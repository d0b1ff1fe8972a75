#pragma once

#include <cstdint>
#include <string_view>

#include "format/bytes.h"

namespace pqfeed {

/// Reads Thrift's compact protocol. Malformed input throws kCorrupt. Input that merely ends too
/// soon sets `truncated`, and from there on reads as zeros, which close every open struct.
class ThriftReader {
 public:
  enum Type : uint8_t {
    kStop,
    kTrue,
    kFalse,
    kByte,
    kI16,
    kI32,
    kI64,
    kDouble,
    kBinary,
    kList,
    kSet,
    kMap,
    kStruct,
    kUuid,
  };

  struct Field {
    int64_t id = 0;
    uint8_t type = kStop;

    /// To switch on both at once, so that a field of an unexpected type is skipped, as Thrift's
    /// own readers do. A boolean has the type kTrue here.
    int64_t key() const { return Key(id, type == kFalse ? uint8_t{kTrue} : type); }
  };
  static constexpr int64_t Key(int64_t id, uint8_t type) { return id * 16 + type; }

  struct List {
    uint64_t size = 0;
    uint8_t type = kStop;
  };

  explicit ThriftReader(Bytes bytes) : bytes_(bytes) {}

  bool truncated() const { return truncated_; }
  size_t position() const { return position_; }

  /// Calls `visit(field)` for each field of a struct. It reads the value and returns true, or
  /// returns false to have it skipped.
  template <typename Visit>
  void ReadStruct(const Visit& visit) {
    for (Field field; NextField(field);) {
      if (!visit(field)) {
        Skip(field.type, 0);
      }
    }
  }

  int32_t ReadI32(const Field& field);
  int64_t ReadI64(const Field& field);
  bool ReadBool(const Field& field) const;
  /// The header of a list whose elements must be structs.
  uint64_t ReadStructList(const Field& field);
  void Expect(const Field& field, Type type) const;

  /// False at the end of a struct. `field` holds the one before, and starts out as Field{}.
  bool NextField(Field& field);
  uint8_t ReadByte();
  int64_t ReadZigzag();
  /// Refers to the input.
  std::string_view ReadBinary();
  List ReadListHeader();
  void Skip(uint8_t type, int depth = 0);
  void SkipElement(uint8_t type, int depth);

 private:
  uint64_t ReadVarint();
  void Advance(uint64_t count);
  void SkipStruct(int depth);

  Bytes bytes_;
  size_t position_ = 0;
  bool truncated_ = false;
};

}  // namespace pqfeed
