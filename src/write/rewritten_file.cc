#include "write/rewritten_file.h"

#include <arrow/memory_pool.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <map>
#include <numeric>

#include "base/buffer.h"
#include "base/checked.h"
#include "base/fail.h"
#include "base/machine.h"
#include "base/units.h"
#include "catalog/error_place.h"
#include "engine/open_reader.h"
#include "io/local/local_store.h"
#include "io/path.h"
#include "write/chunk_scan.h"
#include "write/output.h"
#include "write/rewritten_schema.h"

namespace pqfeed {
namespace {

/// Copies one file's chunks, and remembers a digest of each to check the copy by.
class Copier {
 public:
  Copier(const RewriteJob& job, const SourceFile& source,
         const std::function<void(uint64_t)>& on_chunk)
      : job_(job),
        on_chunk_(on_chunk),
        end_row_(source.first_rows.value_or(UINT64_MAX)),
        file_(job.from->Open(source.info)),
        footer_(*file_),
        schema_(
            RewriteSchema(footer_, job.options.columns, job.tensors, RewriteMarker(job, source))),
        pool_(&counted_, static_cast<int64_t>(job.memory_bytes)),
        source_{*file_, footer_.head(), pool_, job.options.verify_checksums, ReadBytes()},
        scanners_(schema_.leaves.size()) {}

  uint64_t Write(NewFile& output, const std::string& path) {
    return WriteThroughArrow(output, path, [&](const auto& sink) {
      const auto writer = parquet::ParquetFileWriter::Open(
          sink, schema_.root, CopyProperties(job_.options, schema_, pool_), schema_.keys);
      uint64_t row = 0;
      footer_.EachRowGroup(schema_.source_leaves, [&](uint32_t group, int64_t rows, auto chunks) {
        if (row >= end_row_) {
          return;
        }
        pending_.push_back({group, row, row + rows, {chunks.begin(), chunks.end()}});
        row += rows;
        const uint64_t group_rows =
            job_.options.row_group_rows == 0 ? rows : job_.options.row_group_rows;
        while (row - next_row_ >= group_rows) {
          WriteGroup(*writer->AppendRowGroup(), next_row_ + group_rows);
        }
      });
      if (next_row_ < row) {
        WriteGroup(*writer->AppendRowGroup(), row);
      }
      file_->CheckUnchanged();
      writer->Close();
    });
  }

  void Check(File& copy, const std::string& path) {
    const SourceFooter footer(copy);
    std::vector<int> leaves(static_cast<size_t>(footer.head().num_columns()));
    std::iota(leaves.begin(), leaves.end(), 0);
    const ChunkScanner::Source source{copy, footer.head(), pool_};
    size_t checked = 0;
    const auto require = [&](bool same_groups) {
      if (!same_groups) {
        Fail(ErrorKind::kIo, path, ": the copy read back has other row groups than were written");
      }
    };
    require(leaves.size() == schema_.leaves.size());
    footer.EachRowGroup(leaves, [&](uint32_t group, int64_t rows, auto chunks) {
      require(checked < written_.size());
      for (const int leaf : leaves) {
        try {
          ChunkDigest digest(*footer.head().schema()->Column(leaf));
          ChunkScanner::Make(source, leaf, chunks[leaf], rows)->Scan(rows, [&](const Slab& slab) {
            digest.Add(slab);
          });
          if (digest.Finish() != written_[checked].digest) {
            Corrupt("the copy read back differs from the source");
          }
        } catch (...) {
          RethrowAt(Place(path, group, leaf));
        }
        on_chunk_(written_[checked++].source_bytes);
      }
    });
    require(checked == written_.size());
  }

 private:
  struct WrittenChunk {
    uint64_t digest = 0;
    uint64_t source_bytes = 0;
  };

  struct SourceGroup {
    uint32_t ordinal = 0;
    uint64_t first_row = 0;
    uint64_t end_row = 0;
    std::vector<ChunkMetadata> chunks;
  };

  /// Where a source's row group is divided, the scanners of all its columns are open at once.
  uint64_t ReadBytes() const {
    const uint64_t open = job_.options.row_group_rows == 0 ? 1 : schema_.leaves.size() + 1;
    return std::clamp(32 * kMiB / open, 64 * kKiB, ChunkScanner::kLargestRead);
  }

  std::string Place(const std::string& path, uint32_t group, size_t leaf) const {
    return Cat(path, ": row group ", group, ", column '", schema_.leaves[leaf].name, "'");
  }

  /// Writes the rows from `next_row_` up to `end_row`.
  void WriteGroup(parquet::RowGroupWriter& writer, uint64_t end_row) {
    for (size_t leaf = 0; leaf < schema_.leaves.size(); ++leaf) {
      uint32_t ordinal = pending_.front().ordinal;
      try {
        parquet::ColumnWriter& column = *writer.NextColumn();
        ChunkDigest digest(*column.descr());
        uint64_t source_bytes = 0;
        for (const SourceGroup& group : pending_) {
          ordinal = group.ordinal;
          source_bytes += ScanPart(group, leaf, end_row, [&](const Slab& slab) {
            digest.Add(slab);
            WriteSlab(column, slab);
          });
        }
        written_.push_back({digest.Finish(), source_bytes});
      } catch (const parquet::ParquetStatusException& error) {
        if (error.status().IsOutOfMemory()) {
          Fail(ErrorKind::kMemory, Place(file_->info().path, ordinal, leaf),
               ": its pages need more than the ", FormatBudget(job_.memory_bytes),
               " that the memory budget leaves; raise --memory");
        }
        RethrowAt(*file_, Place(file_->info().path, ordinal, leaf));
      } catch (...) {
        RethrowAt(*file_, Place(file_->info().path, ordinal, leaf));
      }
      on_chunk_(written_.back().source_bytes);
    }
    next_row_ = end_row;
    std::erase_if(pending_, [&](const SourceGroup& group) { return group.end_row <= end_row; });
  }

  /// Shows `visit` a chunk's rows from `next_row_` up to `end_row`, and returns their share of its
  /// stored bytes.
  uint64_t ScanPart(const SourceGroup& group, size_t leaf, uint64_t end_row,
                    const SlabVisitor& visit) {
    const uint64_t rows = group.end_row - group.first_row;
    const uint64_t begin = std::max(next_row_, group.first_row) - group.first_row;
    const uint64_t end = std::min(end_row, group.end_row) - group.first_row;
    const ChunkMetadata& chunk = group.chunks[leaf];
    if (const Column* tensor = schema_.leaves[leaf].tensor) {
      ScanTensors(*tensor, group.first_row + begin, end - begin, visit);
    } else {
      std::unique_ptr<ChunkScanner>& scanner = scanners_[leaf];
      if (begin == 0) {
        scanner = ChunkScanner::Make(source_, schema_.source_leaves[leaf], chunk,
                                     static_cast<int64_t>(rows));
      }
      scanner->Scan(static_cast<int64_t>(end - begin), visit);
      if (end == rows ||
          std::cmp_greater(pool_.bytes_allocated(), job_.memory_bytes / kScannerShare)) {
        scanner->Release();
      }
    }
    return Share(chunk.stored_bytes, end, rows) - Share(chunk.stored_bytes, begin, rows);
  }

  void ScanTensors(const Column& tensor, uint64_t first_row, uint64_t rows,
                   const SlabVisitor& visit) {
    Reader& reader = ReaderOf(tensor);
    RowEncoder encoder(tensor.dtype, tensor.row_values(), !tensor.shape.empty(), rows);
    const std::unique_ptr<Batch> batch = reader.NewBatch(encoder.slab_rows());
    std::vector<uint64_t> ids;
    for (uint64_t row = 0; row < rows; row += ids.size()) {
      ids.resize(std::min(encoder.slab_rows(), rows - row));
      std::iota(ids.begin(), ids.end(), first_row + row);
      reader.Read(ids, *batch);
      visit(encoder.Encode(batch->column(0).values));
    }
    reader.DropCachedData();
  }

  /// One for each column, so that only one column's dictionary is in memory at a time.
  Reader& ReaderOf(const Column& tensor) {
    std::shared_ptr<Reader>& reader = readers_[tensor.name];
    if (!reader) {
      reader = OpenReader(job_.from, {file_->info().path},
                          {.dataset = {.columns = {tensor.name},
                                       .decode_npy = true,
                                       .interface = Interface::kCommandLine},
                           .memory_bytes = job_.memory_bytes,
                           .verify_checksums = job_.options.verify_checksums});
      if (const Column& found = reader->dataset().columns.front(); found != tensor) {
        Fail(ErrorKind::kUnsupported, "it holds ", found.TypeName(), ", but the first file holds ",
             tensor.TypeName());
      }
    }
    return *reader;
  }

  const RewriteJob& job_;
  const std::function<void(uint64_t)>& on_chunk_;
  const uint64_t end_row_;
  std::shared_ptr<File> file_;
  SourceFooter footer_;
  RewrittenSchema schema_;
  /// The cap counts all that the pool below it holds, so each file has one of its own.
  arrow::ProxyMemoryPool counted_{arrow::default_memory_pool()};
  arrow::CappedMemoryPool pool_;
  const ChunkScanner::Source source_;
  /// The source's row groups that have rows from `next_row_` on, and each leaf's place in them.
  std::deque<SourceGroup> pending_;
  std::vector<std::unique_ptr<ChunkScanner>> scanners_;
  uint64_t next_row_ = 0;
  std::map<std::string, std::shared_ptr<Reader>> readers_;
  std::vector<WrittenChunk> written_;
};

std::string SpoolPath() {
  static std::atomic<uint64_t> count = 0;
  return JoinPath(std::filesystem::temp_directory_path().string(),
                  Cat("pqfeed-", getpid(), "-", count++));
}

void Upload(File& spooled, NewFile& upload) {
  const Buffer buffer(4 * kMiB);
  for (uint64_t offset = 0; offset < spooled.info().size; offset += buffer.size()) {
    const auto part = buffer.span().first(std::min(buffer.size(), spooled.info().size - offset));
    spooled.ReadAt(offset, part);
    upload.Append(part);
  }
  upload.Commit();
}

}  // namespace

uint64_t MemoryCeiling(const RewriteOptions& options) {
  return options.memory_bytes == 0 ? DefaultMemoryBudget() : options.memory_bytes;
}

size_t FootersAtOnce(const RewriteOptions& options) {
  return std::clamp<size_t>(MemoryCeiling(options) / kMaxFooterBytes, 1, 8);
}

std::shared_ptr<parquet::WriterProperties> CopyProperties(const RewriteOptions& options,
                                                          const RewrittenSchema& schema,
                                                          arrow::MemoryPool& pool) {
  parquet::WriterProperties::Builder builder;
  builder.memory_pool(&pool)
      ->compression(ArrowCodecNamed(options.compression))
      ->disable_dictionary()
      ->enable_write_page_index()
      ->data_pagesize(static_cast<int64_t>(options.page_bytes))
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None);
  if (options.write_checksums) {
    builder.enable_page_checksum();
  }
  // A tensor's least and greatest value help no query, and with small pages they add up.
  parquet::SchemaDescriptor columns;
  columns.Init(schema.root);
  for (int i = 0; i < columns.num_columns(); ++i) {
    if (columns.Column(i)->max_repetition_level() > 0) {
      builder.disable_statistics(columns.Column(i)->path());
    }
  }
  return builder.build();
}

std::string RewriteMarker(const RewriteJob& job, const SourceFile& source) {
  std::string marker =
      Cat("rewrite version=1 source_bytes=", source.info.size,
          " source_mtime_ns=", source.info.mtime_ns, " page_bytes=", job.options.page_bytes,
          " checksums=", job.options.write_checksums ? 1 : 0);
  if (source.info.mtime_ns == 0 && !source.info.etag.empty()) {  // as on the Hub
    marker += " source_version=" + PercentEncode(source.info.etag);
  }
  // These add nothing by default, so that copies from before they existed are still known.
  if (job.options.row_group_rows != 0) {
    marker += Cat(" row_group=", job.options.row_group_rows);
  }
  if (job.options.compression != "none") {
    marker += Cat(" compression=", job.options.compression);
  }
  if (source.first_rows) {
    marker += Cat(" first_rows=", *source.first_rows);
  }
  for (const std::string& name : job.options.columns) {
    marker += Cat(" column=", name);
  }
  for (const Column& tensor : job.tensors) {
    marker += Cat(" tensor=", tensor.name);
  }
  return marker;
}

uint64_t RewriteFile(const RewriteJob& job, const SourceFile& source, const std::string& path,
                     const std::function<void(uint64_t bytes)>& on_chunk) {
  // An object cannot be read before it is published, so it is written and checked here first.
  const bool spool = job.to->traits().remote;
  const std::shared_ptr<Store> stage = spool ? OpenLocalStore({}) : job.to;
  Copier copier(job, source, on_chunk);
  const std::unique_ptr<NewFile> output = stage->Create(spool ? SpoolPath() : path);
  const uint64_t size = copier.Write(*output, path);
  const std::optional<FileInfo> staged = stage->Stat(output->Stage());
  if (!staged) {
    Fail(ErrorKind::kIo, path, ": the unfinished copy was deleted");
  }
  const std::shared_ptr<File> copy = stage->Open(*staged);
  copier.Check(*copy, path);
  spool ? Upload(*copy, *job.to->Create(path)) : output->Commit();
  return size;
}

}  // namespace pqfeed
