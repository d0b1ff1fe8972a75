#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/store.h"

/// Keeps new Parquet files away from other data, which they would hide from readers or be read
/// with.
namespace pqfeed {

/// Whether a reader of a folder would skip this path below it.
bool IsSkipped(std::string_view relative);

/// Throws kUsage if `folder` holds a Parquet file, at any depth, that `belongs` does not accept.
/// That is called from several threads. `makes_train` says that the new files go into train/.
void RefuseOtherDataIn(Store& store, const std::string& folder, bool makes_train,
                       const std::function<bool(const FileInfo&)>& belongs);

/// Throws kUsage if making the local `folder` would make a train/ beside Parquet files, since
/// readers see nothing else where there is one.
void RefuseNewTrainFolder(const std::string& folder);

/// Throws kUsage if a folder above `path` is plainly a dataset, whose readers would come upon it.
/// A file or a partition may be added to a dataset that pqfeed wrote.
void RefusePlaceInDataset(Store& store, const std::string& path);

}  // namespace pqfeed
