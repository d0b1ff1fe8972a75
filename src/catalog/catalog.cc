#include "catalog/catalog.h"

#include <algorithm>
#include <set>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/search.h"
#include "base/units.h"
#include "catalog/error_place.h"
#include "catalog/filter_fields.h"
#include "catalog/join.h"
#include "catalog/nulls.h"
#include "catalog/outputs.h"
#include "catalog/partitions.h"
#include "catalog/shapes.h"
#include "catalog/wording.h"
#include "format/inexact_number.h"
#include "format/shape_mismatch.h"

namespace pqfeed {
namespace {

constexpr uint64_t kLeastOpeningBytes = 32 * kMiB;

uint64_t PartitionBytes(const std::vector<Candidate>& candidates) {
  uint64_t bytes = 0;
  for (const Candidate& candidate : candidates) {
    for (const Leaf& leaf : candidate.source.constants) {
      bytes += sizeof(Leaf) + (leaf.constant ? leaf.constant->size() : 0);
    }
  }
  return bytes;
}

/// Saved loader states depend on it.
uint64_t HashOfLiveRows(const RowSelection& live) {
  std::vector<uint64_t> words(live.rows() / 64 + 1);
  for (size_t index = 0; index < words.size(); ++index) {
    words[index] = live.Word(index);
  }
  return HashBytes(std::as_bytes(std::span(words)));
}

uint64_t DecodedBytes(const Chunk& chunk, const Field& field) {
  return field.column.is_bytes() || field.npy ? chunk.decoded_text_bytes
                                              : chunk.entries * ByteWidth(field.column.dtype);
}

}  // namespace

Catalog::Catalog(const std::shared_ptr<Store>& store, Listing listing,
                 const DatasetOptions& options)
    : store_(store),
      interface_(options.interface),
      info_{.layout = std::move(listing.layout),
            .table_version = options.table ? std::optional(options.table->version) : std::nullopt},
      handles_(store, std::move(listing.files)) {}

Catalog::Catalog(const std::shared_ptr<Store>& store, const std::vector<std::string>& paths,
                 const DatasetOptions& options, const std::shared_ptr<MemoryBudget>& budget,
                 OnRefusal on_refusal)
    : Catalog(store, ListDataset(*store, paths, options), options) {
  OpenWithin(budget, paths, options, on_refusal, nullptr);
}

Catalog::Catalog(const std::shared_ptr<Store>& store, const Catalog& all,
                 const DatasetOptions& options, const Filter& filter,
                 const std::shared_ptr<MemoryBudget>& budget)
    : Catalog(store, Listing{all.handles_.files()}, options) {
  const std::vector<std::string> columns = ColumnsOf(filter);
  // Lists are refused, so their shapes need not be found.
  OpenWithin(budget, {},
             {.columns = columns,
              .ragged = columns,
              .interface = options.interface,
              .table = options.table},
             OnRefusal::kThrow, &filter);
}

void Catalog::OpenWithin(const std::shared_ptr<MemoryBudget>& budget,
                         const std::vector<std::string>& paths, const DatasetOptions& options,
                         OnRefusal on_refusal, const Filter* filter) {
  const uint64_t free = budget->limit() - budget->used();
  const auto opening = std::make_shared<MemoryBudget>(std::max(free, kLeastOpeningBytes));
  try {
    Open(paths, options, opening, on_refusal, filter);
  } catch (const OpeningNeedsMemory& need) {
    // With room to spare for reading, whose needs cannot be known yet.
    Fail(ErrorKind::kMemory, "the memory budget of ", FormatBudget(budget->limit()),
         " is too small: opening needs ",
         FormatBudget(budget->used() + need.bytes + 2 * kLeastOpeningBytes), " ", need.what());
  }
  memory_bytes_ += opening->used();
  reservation_ = Reservation(budget, std::min(memory_bytes_, free));
}

void Catalog::Open(const std::vector<std::string>& paths, const DatasetOptions& options,
                   const std::shared_ptr<MemoryBudget>& budget, OnRefusal on_refusal,
                   const Filter* filter) {
  tables_ = ReadTables(handles_, store_->costs(), options, budget, filter != nullptr);
  if (tables_.schemas[0].stored->leaves == 0) {
    Fail(ErrorKind::kUnsupported, tables_.path(tables_.schemas[0].file), " has no columns");
  }
  std::vector<Candidate> candidates = JoinColumns(tables_, options);
  std::vector<Candidate> partitions = options.table
                                          ? std::vector<Candidate>()
                                          : FindPartitions(tables_, paths, options, candidates);
  CheckNames(options, partitions);
  DropRefused(candidates, on_refusal);
  FindShapes(tables_, handles_, store_->costs(), options, budget, candidates);
  DropRefused(candidates, on_refusal);
  FindNulls(tables_, candidates);
  std::ranges::move(partitions, std::back_inserter(candidates));
  info_.columns = filter == nullptr ? ArrangeOutputs(tables_, options, candidates)
                                    : ArrangeFilter(tables_, *filter, candidates);
  memory_bytes_ = PartitionBytes(candidates);
  fields_.reserve(candidates.size());
  for (Candidate& candidate : candidates) {
    fields_.push_back(std::move(candidate.field));
    sources_.push_back(std::move(candidate.source));
  }
  AddUp();
}

void Catalog::CheckNames(const DatasetOptions& options,
                         const std::vector<Candidate>& partitions) const {
  std::set<std::string_view> found;
  for (const Tables::Schema& schema : tables_.schemas) {
    found.insert(schema.stored->names_found.begin(), schema.stored->names_found.end());
  }
  if (tables_.declared) {
    found = {tables_.declared->names_found.begin(), tables_.declared->names_found.end()};
  }
  for (const Candidate& partition : partitions) {
    found.insert(partition.field.column.name);
  }
  const auto check = [&](const std::string& name) {
    if (!found.contains(name) && tables_.declared) {
      Fail(ErrorKind::kUsage, options.table->root, " has no column '", name, "'; it has ",
           tables_.declared->some_names);
    }
    if (!found.contains(name)) {
      const std::string& path = tables_.path(tables_.schemas[0].file);
      const std::vector<std::string> keys = PartitionKeys(path);
      Fail(ErrorKind::kUsage, path, " has no column '", name, "'; it has ",
           tables_.schemas[0].stored->some_names,
           keys.empty() ? "" : ", and its folders give " + ListNames(keys, 10));
    }
  };
  std::ranges::for_each(options.columns, check);
  std::ranges::for_each(options.ragged, check);
  std::ranges::for_each(options.nullable, check);
  for (const Stack& stack : options.stacks) {
    std::ranges::for_each(stack.columns, check);
  }
}

void Catalog::DropRefused(std::vector<Candidate>& candidates, OnRefusal on_refusal) {
  for (const Candidate& candidate : candidates) {
    if (!candidate.refusal.empty()) {
      if (on_refusal == OnRefusal::kThrow) {
        Fail(ErrorKind::kUnsupported, candidate.refusal);
      }
      refused_.push_back({candidate.field.column.name, candidate.refusal});
    }
  }
  std::erase_if(candidates, [](const Candidate& candidate) { return !candidate.refusal.empty(); });
}

void Catalog::AddUp() {
  uint64_t stored_rows = 0;
  for (size_t file = 0; file < tables_.files.size(); ++file) {
    const FileTable& table = tables_.files[file];
    const FileInfo& listed = handles_.files()[file];
    const RowSelection* live = tables_.selections[file].get();
    const uint64_t rows = live == nullptr ? table.rows() : live->CountBefore(table.rows());
    info_.files.push_back({listed.path, listed.size, info_.rows, rows, table.groups().size(),
                           table.footer_hash() + (live == nullptr ? 0 : HashOfLiveRows(*live)),
                           listed.etag});
    info_.rows += rows;
    stored_rows += table.rows();
  }
  info_.row_groups = tables_.groups.size();
  uint32_t codecs = 0;
  std::vector<uint64_t> decoded_bytes(fields_.size());
  for (size_t index = 0; index < tables_.groups.size(); ++index) {
    ThrowIfCancelled();
    RowGroup& group = tables_.groups[index];
    for (size_t field = 0; field < fields_.size(); ++field) {
      if (const Leaf& stored = leaf(group.file, field); stored.is_constant()) {
        decoded_bytes[field] += group.rows * (stored.constant ? stored.constant->size() : 0);
        continue;
      }
      const Chunk source = chunk(index, field);
      codecs |= 1U << static_cast<int>(source.codec);
      group.stored_bytes += source.bytes;
      // Where the footer does not count the pages, they are taken to have the usual 1 MiB.
      const uint64_t pages =
          source.data_pages > 0 ? source.data_pages : source.uncompressed_bytes / kMiB + 1;
      info_.page_bytes += (source.bytes - std::min(source.bytes, source.dictionary_bytes)) / pages;
      info_.dictionary_bytes += source.dictionary_bytes;
      decoded_bytes[field] += DecodedBytes(source, fields_[field]);
    }
    info_.max_group_rows = std::max(info_.max_group_rows, group.live_rows);
    info_.stored_bytes += group.stored_bytes;
    if (group.live_rows > 0) {
      info_.group_ends.push_back(group.first_id + group.live_rows);
    }
  }
  info_.page_bytes /= std::max<size_t>(tables_.groups.size(), 1);
  info_.dictionary_bytes /= std::max<size_t>(tables_.groups.size(), 1);
  for (const Codec codec : {Codec::kNone, Codec::kSnappy, Codec::kGzip, Codec::kBrotli,
                            Codec::kZstd, Codec::kLz4Raw, Codec::kLz4Hadoop}) {
    if ((codecs >> static_cast<int>(codec) & 1) != 0) {
      info_.codecs.emplace_back(Name(codec));
    }
  }
  for (size_t field = 0; field < fields_.size(); ++field) {
    const Column& column = fields_[field].column;
    info_.sample_bytes += column.is_fixed()
                              ? column.row_bytes()
                              : CeilDiv(decoded_bytes[field], std::max<uint64_t>(stored_rows, 1));
  }
}

uint64_t Catalog::MostSampleBytes(size_t batch_rows) const {
  uint64_t most = 0;
  for (size_t group = 0; group < groups().size(); ++group) {
    // A group that is smaller than a batch fills only its part of one.
    const uint64_t rows = std::max<uint64_t>(groups()[group].rows, batch_rows);
    uint64_t bytes = 0;
    for (size_t index = 0; index < fields_.size(); ++index) {
      const Field& field = fields_[index];
      bytes += field.column.is_fixed() ? field.column.row_bytes()
                                       : CeilDiv(DecodedBytes(chunk(group, index), field), rows);
    }
    most = std::max(most, bytes);
  }
  return most;
}

size_t Catalog::GroupOf(uint64_t id) const {
  return static_cast<size_t>(LastStartingBy(tables_.groups, &RowGroup::first_id, id) -
                             tables_.groups.data());
}

uint64_t Catalog::FindLive(const RowGroup& group, uint64_t live) const {
  const RowSelection* rows = selection(group);
  if (rows == nullptr || live == group.live_rows) {
    return rows == nullptr ? live : group.rows;
  }
  return rows->Find(group.first_id - info_.files[group.file].first_id + live) - group.first_row;
}

Chunk Catalog::chunk(size_t group, size_t field) const {
  return leaf(tables_.groups[group].file, field).is_constant()
             ? Chunk{}
             : tables_.chunk_in_slot(group, sources_[field]);
}

ChunkStatistics Catalog::statistics(size_t group, size_t field) const {
  const size_t file = tables_.groups[group].file;
  return tables_.files[file].statistics(group - tables_.first_group[file],
                                        sources_[field].slots[tables_.schema_of[file]]);
}

const Leaf& Catalog::leaf(size_t file, size_t field) const {
  const FieldSource& source = sources_[field];
  if (source.slots.empty()) {
    return source.constants[file];
  }
  const Leaf& own = source.leaves.empty() ? tables_.stored(file, source).leaf
                                          : source.leaves[tables_.schema_of[file]];
  return own.is_constant() && !source.constants.empty() ? source.constants[file] : own;
}

std::string Catalog::Place(size_t group) const {
  const RowGroup& place = tables_.groups[group];
  return Cat(tables_.path(place.file), ": row group ", place.ordinal);
}

std::string Catalog::Place(size_t group, size_t field) const {
  return Cat(Place(group), ", column '", fields_[field].column.name, "'");
}

void Catalog::Rethrow(File* file, size_t group, size_t field, const std::string& detail) const {
  try {
    try {
      throw;
    } catch (const ShapeMismatch& mismatch) {
      const Column& column = fields_[field].column;
      Fail(mismatch.kind(), mismatch.what(), ", ", column.TypeName(), " as in ",
           tables_.path(sources_[field].shape_file),
           column.ragged_depth > 0
               ? ""
               : Cat("; to read ", fields_[field].npy ? "arrays" : "lists", " of any length use ",
                     SpellOption(interface_, "ragged", column.name)));
    } catch (const InexactNumber& inexact) {
      Fail(inexact.kind(), inexact.what(), "; ",
           inexact.is_decimal ? "to have it rounded, cast the column to float64"
                              : "cast or stack the column as a type that holds it, such as int64");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) {
        throw;
      }
      Fail(error.kind(), error.what(), "; to read the other columns, leave this one out with ",
           SpellOption(interface_, "columns"));
    }
  } catch (...) {
    if (file != nullptr) {
      RethrowAt(*file, Place(group, field) + detail);
    }
    RethrowAt(Place(group, field) + detail);
  }
}

}  // namespace pqfeed
