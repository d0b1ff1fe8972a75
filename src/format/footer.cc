#include "format/footer.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "format/page_header.h"
#include "format/thrift.h"

namespace pqfeed {
namespace {

/// The numbers of the fields are those of parquet.thrift.
class FooterParser : ThriftReader {
 public:
  FooterParser(Bytes footer, size_t leaves, std::span<const int> wanted)
      : ThriftReader(footer), leaves_(leaves), wanted_(wanted), chunks_(wanted.size()) {}

  FileMetadata Parse(const RowGroupVisitor& visit) {
    FileMetadata file;
    bool has_groups = false;
    for (Field field; NextField(field);) {
      switch (field.key()) {
        case Key(3, kI64):
          file.rows = ReadZigzag();
          break;
        case Key(4, kList):
          if (std::exchange(has_groups, true)) {
            Corrupt("it lists its row groups twice");
          }
          for (uint64_t group = 0, count = ReadStructList(field); group < count; ++group) {
            const int64_t rows = ReadRowGroup(group);
            visit(static_cast<uint32_t>(group), rows,
                  std::span(chunks_).first(rows ? wanted_.size() : 0));
          }
          break;
        case Key(5, kList):
          for (uint64_t count = ReadStructList(field); count > 0; --count) {
            ReadKeyValue(file);
          }
          break;
        case Key(6, kBinary):
          file.writer = WriterVersion(ReadBinary());
          break;
        case Key(7, kList):
          file.orders_by_type = ReadColumnOrders();
          break;
        default:
          Skip(field.type);
      }
    }
    CheckWhole();
    if (!has_groups) {
      Corrupt("it has no list of row groups");
    }
    return file;
  }

 private:
  void CheckWhole() const {
    if (truncated()) {
      Corrupt("it ends in the middle of a structure");
    }
  }

  bool ReadColumnOrders() {
    const List list = ReadListHeader();
    uint64_t known = 0;
    for (uint64_t leaf = 0; leaf < list.size && !truncated(); ++leaf) {
      if (list.type != kStruct) {
        SkipElement(list.type, 1);
        continue;
      }
      // The second is the total order of floats, which differs only for NaNs and zeros.
      ReadStruct([&](const Field& order) {
        known += order.id == 1 || order.id == 2 ? 1 : 0;
        return false;
      });
    }
    return list.size == leaves_ && known == leaves_;
  }

  void ReadKeyValue(FileMetadata& file) {
    std::string_view key;
    std::string_view value;
    for (Field field; NextField(field);) {
      if (field.type == kBinary && (field.id == 1 || field.id == 2)) {
        (field.id == 1 ? key : value) = ReadBinary();
      } else {
        Skip(field.type);
      }
    }
    if (key == "ARROW:schema") {
      file.arrow_schema = value;
    } else if (key == "huggingface") {
      file.hugging_face = value;
    } else if (key == "pandas") {
      file.pandas = value;
    } else if (key == "org.apache.spark.sql.parquet.row.metadata") {
      file.spark = value;
    }
  }

  int64_t ReadRowGroup(uint64_t group) {
    int64_t rows = -1;
    uint64_t count = 0;
    const auto refuse = [&] {
      Corrupt("row group ", group, " has ", count, " chunks for the schema's ", leaves_,
              " columns");
    };
    for (Field field; NextField(field);) {
      if (field.key() == Key(1, kList)) {
        count = ReadStructList(field);
        if (count != leaves_ && count != 0) {
          refuse();
        }
        for (size_t leaf = 0, slot = 0; leaf < count; ++leaf) {
          if (slot < wanted_.size() && std::cmp_equal(wanted_[slot], leaf)) {
            ReadChunk(chunks_[slot++] = {});
          } else {
            Skip(kStruct);
          }
        }
      } else if (field.key() == Key(3, kI64)) {
        rows = ReadZigzag();
      } else {
        Skip(field.type);
      }
    }
    CheckWhole();
    if (rows < 0) {
      Corrupt("row group ", group, ": the count of rows is missing or negative");
    }
    if (rows > 0 && count != leaves_) {
      refuse();
    }
    return rows;
  }

  void ReadChunk(ChunkMetadata& chunk) {
    for (Field field; NextField(field);) {
      switch (field.key()) {
        case Key(1, kBinary):
          chunk.other_file = ReadBinary();
          break;
        case Key(3, kStruct):
          chunk.described = true;
          ReadColumnMetadata(chunk);
          break;
        case Key(4, kI64):
          chunk.index_offset = ReadZigzag();
          break;
        case Key(5, kI32):
          chunk.index_bytes = ReadZigzag();
          break;
        case Key(6, kI64):
          chunk.column_index_offset = ReadZigzag();
          break;
        case Key(7, kI32):
          chunk.column_index_bytes = ReadZigzag();
          break;
        case Key(8, kStruct):
          chunk.encrypted = true;
          [[fallthrough]];
        default:
          Skip(field.type);
      }
    }
  }

  void ReadColumnMetadata(ChunkMetadata& chunk) {
    for (Field field; NextField(field);) {
      switch (field.key()) {
        case Key(2, kList):
          ReadEncodings(chunk);
          break;
        case Key(4, kI32):
          chunk.codec = ReadZigzag();
          break;
        case Key(5, kI64):
          chunk.entries = ReadZigzag();
          break;
        case Key(6, kI64):
          chunk.uncompressed_bytes = ReadZigzag();
          break;
        case Key(7, kI64):
          chunk.stored_bytes = ReadZigzag();
          break;
        case Key(9, kI64):
          chunk.data_offset = ReadZigzag();
          break;
        case Key(11, kI64):
          chunk.dictionary_offset = ReadZigzag();
          break;
        case Key(12, kStruct):
          ReadStatistics(chunk);
          break;
        case Key(13, kList):
          for (uint64_t count = ReadStructList(field); count > 0; --count) {
            chunk.data_pages += ReadDataPageCount();
          }
          break;
        case Key(16, kStruct):
          ReadSizeStatistics(chunk);
          break;
        default:
          Skip(field.type);
      }
    }
  }

  void ReadEncodings(ChunkMetadata& chunk) {
    for (uint64_t count = ReadListHeader().size; count > 0 && !truncated(); --count) {
      const int64_t number = ReadZigzag();
      const auto encoding = static_cast<Encoding>(number);
      chunk.delta_encoded |= encoding == Encoding::kDeltaBinaryPacked ||
                             encoding == Encoding::kDeltaByteArray ||
                             encoding == Encoding::kDeltaLengthByteArray;
      if (number < 0 || number == 1 || number > static_cast<int64_t>(Encoding::kByteStreamSplit)) {
        chunk.unknown_encoding = number;
      }
    }
  }

  uint64_t ReadDataPageCount() {
    int64_t type = 0;
    int64_t count = 0;
    for (Field field; NextField(field);) {
      if (field.type == kI32 && (field.id == 1 || field.id == 3)) {
        (field.id == 1 ? type : count) = ReadI32(field);
      } else {
        Skip(field.type);
      }
    }
    return static_cast<PageType>(type) == PageType::kDictionary ? 0 : std::max<int64_t>(count, 0);
  }

  void ReadStatistics(ChunkMetadata& chunk) {
    for (Field field; NextField(field);) {
      if (field.key() == Key(3, kI64)) {
        chunk.nulls = ReadZigzag();
      } else if (field.type == kBinary && (field.id == 5 || field.id == 6)) {
        (field.id == 5 ? chunk.max_value : chunk.min_value) = ReadBinary();
      } else if (field.key() == Key(7, kTrue)) {
        chunk.max_is_exact = ReadBool(field);
      } else {
        Skip(field.type);
      }
    }
  }

  void ReadSizeStatistics(ChunkMetadata& chunk) {
    for (Field field; NextField(field);) {
      if (field.key() == Key(1, kI64)) {
        chunk.text_bytes = ReadZigzag();
      } else if (field.key() == Key(3, kList)) {
        ReadLevelHistogram(chunk);
      } else {
        Skip(field.type);
      }
    }
  }

  void ReadLevelHistogram(ChunkMetadata& chunk) {
    const List list = ReadListHeader();
    chunk.counted_levels = list.type == kI64 ? list.size : 0;
    for (uint64_t level = 0; level < list.size && !truncated(); ++level) {
      if (list.type != kI64) {
        SkipElement(list.type, 1);
      } else if (const int64_t count = ReadZigzag(); count != 0) {
        chunk.counted_entries += static_cast<uint64_t>(count);
        chunk.levels_seen |= level < 64 ? uint64_t{1} << level : 0;
      }
    }
  }

  size_t leaves_;
  std::span<const int> wanted_;
  std::vector<ChunkMetadata> chunks_;
};

Bytes FindFooterList(Bytes footer, int64_t id, std::string_view what) {
  ThriftReader reader(footer);
  for (ThriftReader::Field field; reader.NextField(field);) {
    const size_t start = reader.position();
    reader.Skip(field.type);
    if (field.key() == ThriftReader::Key(id, ThriftReader::kList) && !reader.truncated()) {
      return footer.subspan(start, reader.position() - start);
    }
  }
  Corrupt(reader.truncated() ? "it ends in the middle of a structure" : Cat("it has no ", what));
}

}  // namespace

WriterVersion::WriterVersion(std::string_view created_by) {
  constexpr std::string_view kMark = " version ";
  const size_t mark = created_by.find(kMark);
  application = created_by.substr(0, mark);
  if (mark == std::string_view::npos) {
    return;
  }
  const char* at = created_by.data() + mark + kMark.size();
  const char* end = created_by.data() + created_by.size();
  for (int& number : version) {
    at = std::from_chars(at, end, number).ptr;
    if (at == end || *at != '.') {
      break;
    }
    ++at;
  }
}

Bytes FindSchema(Bytes footer) { return FindFooterList(footer, 2, "schema"); }

std::vector<std::byte> WithoutRowGroups(Bytes footer) {
  const Bytes groups = FindFooterList(footer, 4, "list of row groups");
  std::vector<std::byte> rest(footer.data(), groups.data());
  rest.push_back(std::byte{ThriftReader::kStruct});
  rest.insert(rest.end(), groups.data() + groups.size(), footer.data() + footer.size());
  return rest;
}

FileMetadata ParseFooter(Bytes footer, size_t leaves, std::span<const int> wanted,
                         const RowGroupVisitor& visit) {
  return FooterParser(footer, leaves, wanted).Parse(visit);
}

uint64_t HashBytes(Bytes bytes) {
  uint64_t hash = bytes.size();
  for (size_t at = 0; at + sizeof(hash) <= bytes.size(); at += sizeof(hash)) {
    hash = (hash ^ (hash >> 32) ^ LoadUnaligned<uint64_t>(&bytes[at])) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

}  // namespace pqfeed
