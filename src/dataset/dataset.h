#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "dataset/footer.h"
#include "dataset/handle_pool.h"
#include "dataset/records.h"
#include "dataset/shapes.h"
#include "pqfeed/reader.h"

namespace pqfeed {

/// Files joined into one table, with what their footers say about the chosen columns.
/// Thread-safe once made. Owns the file handles. Making it parses each footer once.
class Dataset {
 public:
  struct Policy {
    /// Keep Arrow's form of every footer, which is large, rather than parse again on demand.
    bool keep_footers = false;
    /// Leave out the columns that cannot be delivered, rather than throw.
    bool skip_refused = false;
  };

  Dataset(const std::shared_ptr<Store>& store, const std::vector<std::string>& paths,
          const DatasetOptions& options, Policy policy);

  const DatasetInfo& info() const { return info_; }
  std::span<const RowGroup> groups() const { return groups_; }
  size_t columns() const { return columns_; }
  /// Index in groups(). The id must exist.
  size_t GroupOf(uint64_t id) const;
  std::span<const RowGroup> GroupsOfFile(size_t file) const;

  /// A number that no other chunk of the dataset has.
  size_t ChunkNumber(size_t group, size_t column) const { return group * columns_ + column; }
  const Chunk& chunk(size_t group, size_t column) const {
    return chunks_[ChunkNumber(group, column)];
  }
  const StoredColumn& stored(size_t file, size_t column) const { return (*stored_[file])[column]; }
  const SettledColumn& settled(size_t column) const { return settled_[column]; }
  /// What Policy::skip_refused left out.
  const std::vector<StoredColumn>& refused() const { return refused_; }

  Store& store() const { return *store_; }
  HandlePool& handles() { return handles_; }

  /// Reads and parses the footer, and counts that.
  Footer ParseFooter(File& file);
  /// Parses it only if it is not kept yet.
  std::shared_ptr<parquet::FileMetaData> KeptFooter(size_t index, File& file);
  uint64_t footer_parses() const { return footer_parses_; }
  /// Roughly what all of this takes in memory.
  uint64_t MemoryBytes() const { return memory_bytes_; }

  /// The start of a message: "a.parquet: row group 3, column 'mean'".
  std::string Place(size_t group) const;
  std::string Place(size_t group, size_t column) const;
  /// For a catch block: RethrowAt that place, with advice where a row has another shape.
  [[noreturn]] void Rethrow(File* file, size_t group, size_t column,
                            const std::string& detail = "") const;

 private:
  using Columns = std::shared_ptr<std::vector<StoredColumn>>;

  void ReadFooters(const DatasetOptions& options, Policy policy);
  void Join(std::vector<FileChunks>& files);
  void Settle(const DatasetOptions& options);
  uint64_t EstimateSampleBytes() const;

  std::shared_ptr<Store> store_;
  HandlePool handles_;
  DatasetInfo info_;
  size_t columns_ = 0;
  std::vector<RowGroup> groups_;
  std::vector<Chunk> chunks_;
  /// By file. Those with the first file's schema share its entry.
  std::vector<Columns> stored_;
  std::vector<SettledColumn> settled_;
  std::vector<StoredColumn> refused_;
  std::mutex footers_mutex_;
  std::vector<std::shared_ptr<parquet::FileMetaData>> footers_;
  std::atomic<uint64_t> footer_parses_ = 0;
  std::atomic<uint64_t> memory_bytes_ = 0;
};

}  // namespace pqfeed
