#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/store.h"
#include "write/generate.h"

namespace pqfeed {

/// One file of a generated dataset.
struct GeneratedFile {
  std::string path;
  bool is_valid_split = false;
  uint64_t index = 0;
};

/// The most that writing one column takes.
uint64_t ColumnWriterBytes(const GeneratedColumn& column, uint64_t group_rows);
/// A little more than a column chunk of this many rows occupies.
uint64_t ChunkBytes(const GeneratedColumn& column, uint64_t rows);

/// Writes and commits the file, calling `on_values` with each further amount of values written.
/// Returns its size.
uint64_t WriteGeneratedFile(Store& store, const GenerateSpec& spec, const GeneratedFile& file,
                            const std::function<void(uint64_t bytes)>& on_values);

/// Throws kUsage, saying how it differs, unless `existing` is what WriteGeneratedFile would write.
void RequireSameFile(Store& store, const GenerateSpec& spec, const GeneratedFile& file,
                     const FileInfo& existing);

}  // namespace pqfeed
