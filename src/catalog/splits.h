#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/store.h"
#include "pqfeed/reader.h"

/// Splits by the names of files and folders, as Hugging Face's `datasets` finds them. `root` is the
/// folder that the files' paths start with.
namespace pqfeed {

/// Whether a folder is named for train, validation or test, and `split` stands for none or another.
bool IsOtherSplit(std::string_view folder_name, std::string_view split);

/// Keeps the files of the options' split, which may be none, and adds the splits that there are to
/// `names`. Returns how they were found, in words. Throws kUsage where the choice is not clear,
/// as when there are several and none is named.
std::string KeepSplit(const std::string& root, const DatasetOptions& options,
                      std::vector<FileInfo>& files, std::set<std::string>& names);

[[noreturn]] void RefuseSeveralSplits(const std::string& root, const std::set<std::string>& names,
                                      Interface interface);

}  // namespace pqfeed
