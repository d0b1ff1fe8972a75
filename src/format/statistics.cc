#include "format/statistics.h"

#include "base/fail.h"
#include "format/thrift.h"

namespace pqfeed {

std::vector<Statistics> ParseColumnIndex(Bytes index) {
  // The numbers of its lists in parquet.thrift.
  constexpr int kNullPages = 1;
  constexpr int kMinValues = 2;
  constexpr int kMaxValues = 3;
  constexpr int kNullCounts = 5;
  std::vector<bool> null_pages;
  std::vector<std::string_view> mins;
  std::vector<std::string_view> maxes;
  std::vector<int64_t> nulls;
  ThriftReader reader(index);
  reader.ReadStruct([&](const ThriftReader::Field& field) {
    if (field.type != ThriftReader::kList || field.id < kNullPages || field.id > kNullCounts) {
      return false;
    }
    const ThriftReader::List list = reader.ReadListHeader();
    for (uint64_t page = 0; page < list.size && !reader.truncated(); ++page) {
      if (field.id == kNullPages && list.type <= ThriftReader::kFalse) {
        null_pages.push_back(reader.ReadByte() == ThriftReader::kTrue);
      } else if ((field.id == kMinValues || field.id == kMaxValues) &&
                 list.type == ThriftReader::kBinary) {
        (field.id == kMinValues ? mins : maxes).push_back(reader.ReadBinary());
      } else if (field.id == kNullCounts && list.type == ThriftReader::kI64) {
        nulls.push_back(reader.ReadZigzag());
      } else {
        Corrupt("a list in the column index has the wrong type");
      }
    }
    return true;
  });
  std::vector<Statistics> pages(null_pages.size());
  if (reader.truncated() || mins.size() != pages.size() || maxes.size() != pages.size()) {
    Corrupt("the column index is cut short");
  }
  for (size_t page = 0; page < pages.size(); ++page) {
    if (!null_pages[page]) {
      pages[page].bounds = Bounds{std::string(mins[page]), std::string(maxes[page])};
    }
    if (nulls.size() == pages.size() && nulls[page] >= 0) {
      pages[page].nulls = nulls[page];
    }
  }
  return pages;
}

}  // namespace pqfeed
