#include "catalog/tables.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/checked.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "catalog/error_place.h"
#include "catalog/footer_reader.h"
#include "catalog/spelling.h"

namespace pqfeed {
namespace {

/// Footers are parsed in batches, with a thread for about every millisecond of work.
constexpr size_t kFootersAtOnce = 32;
constexpr uint64_t kFooterBytesPerThread = 256 * kKiB;

uint64_t ListingBytes(const std::vector<FileInfo>& files) {
  uint64_t bytes = 0;
  for (const FileInfo& file : files) {
    // The listing, DatasetInfo and an open file each have the path.
    bytes += 3 * (file.path.size() + file.etag.size() + sizeof(FileInfo)) + sizeof(FileTable) + 256;
  }
  return bytes;
}

void ParseFooters(HandlePool& handles, const StorageCosts& costs, const DatasetOptions& options,
                  const std::shared_ptr<MemoryBudget>& budget, bool keeps_statistics,
                  std::vector<FileTable>& tables) {
  SchemaReader schemas(options, budget);
  std::vector<FooterBytes> batch;
  try {
    for (FooterReader reader(handles, 0, tables.size(), costs, budget); !reader.done();) {
      batch.clear();
      uint64_t bytes = 0;
      do {
        bytes += batch.emplace_back(reader.Next()).buffer.size();
      } while (!reader.done() && batch.size() < kFootersAtOnce &&
               bytes + batch.back().buffer.size() <= reader.MostBytesAhead());
      const size_t threads = std::min<size_t>(UsableCores(), bytes / kFooterBytesPerThread);
      ParallelFor(batch.size(), threads, [&](size_t i) {
        const size_t file = batch[i].file;
        tables[file] =
            FileTable(batch[i].bytes, handles.files()[file], schemas, budget, keeps_statistics);
      });
    }
  } catch (const Error& error) {
    // A file that was replaced while it was read would explain damage.
    for (size_t i = 0; error.kind() == ErrorKind::kCorrupt && i < batch.size(); ++i) {
      handles.Get(batch[i].file)->CheckUnchanged();
    }
    throw;
  }
}

/// What the tables would take, found by making one at a time within `limit`.
uint64_t MeasureTables(HandlePool& handles, const StorageCosts& costs,
                       const DatasetOptions& options, uint64_t limit) {
  // The most that a footer makes of itself, unless it is nearly all schema.
  constexpr uint64_t kExpansion = 12;
  const auto budget = std::make_shared<MemoryBudget>(limit);
  SchemaReader schemas(options, budget);
  FileTable last;
  uint64_t total = 0;
  uint64_t largest = 0;
  for (size_t file = 0; file < handles.files().size(); ++file) {
    uint64_t footer_bytes = 0;
    try {
      const FooterBytes footer = FooterReader(handles, file, file + 1, costs, budget).Next();
      footer_bytes = footer.bytes.size();
      FileTable table(footer.bytes, handles.files()[file], schemas, budget);
      const bool shared = last.MemoryBytes() > 0 && &table.schema() == &last.schema();
      total += options.table ? RowSelection::MemoryBytes(table.rows()) : 0;
      total += table.MemoryBytes() + (shared ? 0 : table.schema().reservation.bytes());
      last = std::move(table);
    } catch (const FooterTooLarge& error) {
      total += error.bytes;
      largest = std::max(largest, kExpansion * error.bytes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kMemory) {
        throw;
      }
      total += footer_bytes;
      largest = std::max({largest, kExpansion * footer_bytes, 2 * limit});
    }
  }
  // Reads in flight and footers being parsed take their share of what is free.
  return total + 2 * std::max(largest, budget->peak());
}

/// `deleted` is as in TablePlan::File.
std::unique_ptr<RowSelection> LiveRows(std::string_view deleted, uint64_t rows) {
  deleted = deleted.substr(0, deleted.find_last_not_of('\0') + 1);
  if (!deleted.empty()) {
    const uint64_t last =
        8 * (deleted.size() - 1) + std::bit_width(static_cast<uint8_t>(deleted.back())) - 1;
    if (last >= rows) {
      Corrupt("the table deletes its row ", last, ", but it has only ", rows, " rows");
    }
  }
  return std::make_unique<RowSelection>(rows, [&](uint64_t first, std::span<uint64_t> words) {
    deleted.copy(reinterpret_cast<char*>(words.data()), words.size_bytes(),
                 std::min<uint64_t>(first / 8, deleted.size()));
    std::ranges::transform(words, words.begin(), std::bit_not());
  });
}

void SelectRows(const TablePlan* plan, Tables& tables) {
  tables.selections.resize(tables.files.size());
  for (size_t file = 0; plan != nullptr && file < tables.files.size(); ++file) {
    const std::string& deleted = plan->files[plan->Find(tables.path(file))].deleted;
    if (const uint64_t rows = tables.files[file].rows(); !deleted.empty()) {
      tables.reservation.Resize(tables.reservation.bytes() + RowSelection::MemoryBytes(rows));
      try {
        tables.selections[file] = LiveRows(deleted, rows);
      } catch (...) {
        RethrowAt(tables.path(file));
      }
    }
  }
}

void NumberRows(Tables& tables) {
  size_t count = 0;
  for (const FileTable& file : tables.files) {
    count += file.groups().size();
  }
  tables.groups.reserve(count);
  uint64_t id = 0;
  for (size_t file = 0; file < tables.files.size(); ++file) {
    tables.first_group.push_back(tables.groups.size());
    const RowSelection* selection = tables.selections[file].get();
    uint64_t row = 0;
    for (const FileTable::Group& group : tables.files[file].groups()) {
      const uint64_t live_rows = selection == nullptr ? group.rows
                                                      : selection->CountBefore(row + group.rows) -
                                                            selection->CountBefore(row);
      tables.groups.push_back({.file = static_cast<uint32_t>(file),
                               .ordinal = group.ordinal,
                               .first_id = id,
                               .first_row = row,
                               .rows = group.rows,
                               .live_rows = live_rows});
      id = CheckedAdd(id, live_rows);
      row += group.rows;
    }
  }
}

void NumberSchemas(Tables& tables) {
  std::map<const StoredSchema*, uint32_t> numbers;
  tables.schema_of.resize(tables.files.size());
  for (size_t file = 0; file < tables.files.size(); ++file) {
    if (tables.files[file].rows() > 0) {
      const StoredSchema* schema = &tables.files[file].schema();
      const auto [at, added] = numbers.emplace(schema, numbers.size());
      tables.schema_of[file] = at->second;
      if (added) {
        tables.schemas.push_back({schema, file});
      }
    }
  }
  if (tables.schemas.empty()) {
    const auto first = std::ranges::find_if(
        tables.files, [](const FileTable& file) { return file.schema().leaves > 0; });
    const size_t file = first == tables.files.end() ? 0 : first - tables.files.begin();
    tables.schemas.push_back({&tables.files[file].schema(), file});
  }
}

}  // namespace

Chunk Tables::chunk(size_t group, const FieldSource& source) const {
  const RowGroup& place = groups[group];
  if (source.stand_ins.empty() || !stored(place.file, source).leaf.is_constant()) {
    return chunk_in_slot(group, source);
  }
  const bool has_value = !source.constants.empty() && source.constants[place.file].constant;
  return {.entries = place.rows, .nulls = has_value ? 0 : place.rows};
}

std::vector<Leaf>& Tables::LeavesToChange(FieldSource& source) const {
  for (size_t schema = source.leaves.size(); schema < source.slots.size(); ++schema) {
    source.leaves.push_back(stored(schemas[schema].file, source).leaf);
  }
  return source.leaves;
}

Tables ReadTables(HandlePool& handles, const StorageCosts& costs, const DatasetOptions& options,
                  const std::shared_ptr<MemoryBudget>& budget, bool keeps_statistics) {
  const std::vector<FileInfo>& files = handles.files();
  try {
    Tables tables{.listed = &files, .reservation = Reservation(budget, ListingBytes(files))};
    tables.files.resize(files.size());
    ParseFooters(handles, costs, options, budget, keeps_statistics, tables.files);
    SelectRows(options.table.get(), tables);
    NumberRows(tables);
    NumberSchemas(tables);
    if (options.table) {
      tables.declared = SchemaReader(options, budget).ChooseFromTable();
    } else {
      UnifyCase(options, tables);
    }
    return tables;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kMemory) {
      throw;
    }
  }
  throw OpeningNeedsMemory(
      ListingBytes(files) + MeasureTables(handles, costs, options, budget->limit()),
      Cat("for the footer of ", files[0].path,
          files.size() > 1 ? Cat(" and those of ", files.size() - 1, " more files") : ""));
}

}  // namespace pqfeed
