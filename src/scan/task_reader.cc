#include "scan/task_reader.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/checked.h"
#include "base/units.h"
#include "scan/chunk_reader.h"

namespace pqfeed {
namespace {

class TaskReader {
 public:
  TaskReader(ScanState& scan, BatchBuffers& batch, const Task& task)
      : scan_(scan),
        limits_(scan.limits()),
        source_(scan),
        context_{scan, limits_, source_, batch.access()},
        runs_(batch.plan().RunsOf(task)),
        // Two waves are under way at a time.
        wave_bytes_(std::min(limits_.fetched, kOverlap * source_.costs().read_ahead_bytes) /
                    limits_.workers / 2) {
    // Neighbouring batches share a row group. Going the same way through its columns, their
    // workers would fall into step, and both read every chunk.
    const bool backwards = context_.access == Access::kSequential && !runs_.empty() &&
                           batch.ids()[0] / batch.rows() % 2 == 1;
    const size_t count = task.fields.end - task.fields.begin;
    writers_.reserve(count);
    for (size_t index = 0; index < count; ++index) {
      const size_t field = task.fields.begin + (backwards ? count - 1 - index : index);
      if (scan.catalog.IsStored(field)) {
        fields_.push_back(field);
        writers_.emplace_back(batch, task, field);
      }
    }
  }

  void Read(RouteTally& routes) {
    if (fields_.empty()) {
      return;
    }
    for (Wave wave = NextWave(); !wave.visits.empty();) {
      Wave next = NextWave();
      for (const Visit& visit : wave.visits) {
        const size_t file = FileOf(visit);
        if (file != unchecked_file_) {
          CheckFile();
        }
        unchecked_file_ = file;
        last_tables_ = visit.tables;
        if (const auto expanded = ExpandedOf(visit)) {
          scan_.pages.CountHit();
          expanded->Gather(visit.runs, writers_[visit.writer], routes);
        } else {
          ChunkReader(context_, *visit.tables, fields_[visit.writer], visit.runs)
              .Read(writers_[visit.writer], routes);
        }
      }
      wave = std::move(next);
    }
    CheckFile();
  }

  /// Of the chunk that it was last busy with.
  const std::shared_ptr<GroupTables>& last_tables() const { return last_tables_; }

 private:
  /// Scattered reads finish less evenly than those of a scan, so more of them are started.
  static constexpr uint64_t kOverlap = 2;
  static constexpr size_t kMostVisits = 1024;

  /// Some rows of one chunk.
  struct Visit {
    std::span<const RowRun> runs;
    std::shared_ptr<GroupTables> tables;
    size_t writer = 0;
    bool prepared = false;
  };
  struct Wave {
    std::vector<Visit> visits;
    ByteCache::Blocks blocks;
    uint64_t bytes = 0;
  };

  size_t FileOf(const Visit& visit) const {
    return scan_.catalog.groups()[visit.runs[0].group].file;
  }

  std::shared_ptr<const ExpandedChunk> ExpandedOf(const Visit& visit) const {
    return context_.access == Access::kRandom
               ? visit.tables->chunks[fields_[visit.writer]].Expanded()
               : nullptr;
  }

  void CheckFile() {
    if (unchecked_file_) {
      source_.Use(*unchecked_file_);
      source_.file().CheckUnchanged();
    }
  }

  /// Roughly what a visit reads.
  uint64_t BytesOf(const Visit& visit) const {
    const size_t group = visit.runs[0].group;
    const Chunk chunk = scan_.catalog.chunk(group, fields_[visit.writer]);
    const uint64_t page = chunk.data_pages > 0 ? chunk.bytes / chunk.data_pages : kMiB;
    const uint64_t run =
        std::max(page, Share(chunk.bytes, visit.runs[0].rows, scan_.catalog.groups()[group].rows));
    return std::min(chunk.bytes, chunk.dictionary_bytes / 2 + visit.runs.size() * run);
  }

  void MoveToNextGroup() {
    const size_t group = runs_[0].group;
    const auto end = std::ranges::find_if(runs_, [&](auto& run) { return run.group != group; });
    next_ = {{runs_.begin(), end}, scan_.TablesOf(group)};
    runs_ = {end, runs_.end()};
    source_.Use(FileOf(next_));
    next_.prepared =
        (context_.access == Access::kSequential && next_.tables->scans > 0) ||
        (source_.costs().cached && scan_.LooksCached(source_.file(), group, next_.runs[0].first));
  }

  Wave NextWave() {
    Wave wave;
    for (uint64_t bytes = 0; bytes <= wave_bytes_ && wave.visits.size() < MostVisits();) {
      if (next_.runs.empty() || next_.writer == writers_.size()) {
        if (runs_.empty()) {
          break;
        }
        MoveToNextGroup();
      }
      if (!scan_.catalog.leaf(FileOf(next_), fields_[next_.writer]).is_constant()) {
        wave.visits.push_back(next_);
        bytes += next_.prepared ? 0 : BytesOf(next_);
      }
      ++next_.writer;
    }
    // Each round starts what all of its chunks lack, so a chain of headers is the longest wait.
    for (bool started = true; started;) {
      std::map<size_t, std::vector<ByteRange>> wanted;
      for (Visit& visit : wave.visits) {
        if (!visit.prepared && !ExpandedOf(visit)) {
          last_tables_ = visit.tables;
          visit.prepared = ChunkReader(context_, *visit.tables, fields_[visit.writer], visit.runs)
                               .Prepare(wanted[FileOf(visit)]);
        }
      }
      const size_t before = wave.blocks.size();
      for (auto& [file, ranges] : wanted) {
        source_.Use(file);
        source_.Start(std::move(ranges), MostBytes(), wave.blocks, wave.bytes);
      }
      started = wave.blocks.size() > before;
    }
    return wave;
  }

  /// Each holds a table, which cannot give way. All waves together hold half of the tables' share.
  size_t MostVisits() const {
    return std::clamp<size_t>(limits_.tables / limits_.workers / 4 / sizeof(GroupTables::OfChunk),
                              1, kMostVisits);
  }

  /// A wave may turn out larger than was thought, and so may its one visit.
  uint64_t MostBytes() const {
    return std::min(limits_.fetched / limits_.workers / 2,
                    2 * wave_bytes_ + 2 * source_.costs().request_bytes);
  }

  ScanState& scan_;
  const ScanState::Limits limits_;
  ByteSource source_;
  const ChunkReader::Context context_;
  std::vector<size_t> fields_;
  std::vector<ColumnWriter> writers_;
  /// Those that no wave has reached.
  std::span<const RowRun> runs_;
  Visit next_;
  const uint64_t wave_bytes_;
  std::optional<size_t> unchecked_file_;
  std::shared_ptr<GroupTables> last_tables_;
};

}  // namespace

void ReadTask(ScanState& scan, BatchBuffers& batch, const Task& task, RouteTally& routes) {
  // Held so that they remember which indexes are wrong.
  std::vector<std::shared_ptr<GroupTables>> corrected;
  for (;; batch.Reset(task), routes = {}) {
    TaskReader reader(scan, batch, task);
    try {
      return reader.Read(routes);
    } catch (const IndexContradicted&) {
      corrected.push_back(reader.last_tables());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kIo || error.kind() == ErrorKind::kChanged) {
        scan.DropData();  // it may have been made from bytes that were not the file's
      }
      throw;
    }
  }
}

}  // namespace pqfeed
